package prose

import "testing"

func TestWording(t *testing.T) {
	letters := []string{"a", "b", "c"}
	for want, got := range map[string]string{
		"1 object": Count(1, "object"), "0 objects": Count(0, "object"),
		"a, b, c": Some(letters, 3), "a, b and 1 more": Some(letters, 2), "a, b, c and 7 more": SomeOf(letters, 10), "": Some([]string{}, 2),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
