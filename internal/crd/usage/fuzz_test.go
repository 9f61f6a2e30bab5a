package usage

import (
	"strings"
	"testing"
)

// FuzzMetrics checks that the server's other metrics have no bearing on whether these can be read.
func FuzzMetrics(f *testing.F) {
	f.Add(requestsMetric + `{group="example.com",resource="owls",verb="PUT",version="v1"} 3`)
	f.Fuzz(func(t *testing.T, text string) {
		_, alone := parseMetrics(strings.NewReader(text))
		if _, err := parseMetrics(strings.NewReader("other{ 1\n" + text)); (err == nil) != (alone == nil) {
			t.Errorf("%q: %v alone, and %v after another", text, alone, err)
		}
	})
}
