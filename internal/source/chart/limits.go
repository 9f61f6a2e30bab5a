package chart

import (
	"fmt"
	"reflect"
	"strings"
	"text/template"
	"time"

	helm "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/davit-k8s/davit/internal/source/watchdog"
)

const (
	// maxSequence bounds the list, or the random text, that one call may build.
	maxSequence = 1_000_000
	// maxSubcharts counts each alias of each subchart, which multiply with depth.
	maxSubcharts = 2000
)

var (
	templateWatch = watchdog.Watch{Subject: "the templates", Advice: "Look for a loop or a recursion that never ends.", Time: time.Minute}
	schemaWatch   = watchdog.Watch{Subject: "checking values.schema.json", Advice: "Look for references that multiply each other.", Time: time.Minute}

	errLongList = fmt.Errorf("a list may have at most %d numbers", maxSequence)
	errLongText = fmt.Errorf("the text would pass %d MiB", maxBytes>>20)
)

// countSubcharts stops counting once it is past the limit.
func countSubcharts(chart *helm.Chart) int {
	count := 0
	for _, sub := range chart.Dependencies() {
		count = min(count+len(namesOf(sub, chart.Metadata.Dependencies))*(1+countSubcharts(sub)), maxSubcharts+1)
	}
	return count
}

// bounded returns those of Sprig's functions whose one call can ask for any amount of
// memory. That ends the process before a watchdog could see it, so they check first.
func bounded(sprig template.FuncMap) template.FuncMap {
	all := template.FuncMap{
		"repeat": func(count int, text string) (string, error) {
			return unlessLong(count, len(text), func() string { return strings.Repeat(text, count) })
		},
		"replace": func(old, with, text string) (string, error) {
			return unlessLong(strings.Count(text, old), len(with), func() string { return strings.ReplaceAll(text, old, with) })
		},
		"join": func(separator string, list any) (string, error) {
			count := 0
			if items := reflect.ValueOf(list); items.Kind() == reflect.Slice {
				count = items.Len()
			}
			return unlessLong(count, len(separator), func() string { return sprig["join"].(func(string, any) string)(separator, list) })
		},
		"seq": func(bounds ...int) (string, error) {
			if seqLength(bounds) > maxSequence {
				return "", errLongList
			}
			return sprig["seq"].(func(...int) string)(bounds...), nil
		},
	}
	for _, name := range []string{"indent", "nindent"} {
		indent := sprig[name].(func(int, string) string)
		all[name] = func(spaces int, text string) (string, error) {
			return unlessLong(spaces, 1+strings.Count(text, "\n"), func() string { return indent(spaces, text) })
		}
	}
	for _, name := range []string{"randAlphaNum", "randAlpha", "randAscii", "randNumeric", "randBytes"} {
		all[name] = func(count int) (string, error) {
			if count > maxSequence {
				return "", fmt.Errorf("a random text may have at most %d characters", maxSequence)
			}
			if random, ok := sprig[name].(func(int) string); ok {
				return random(count), nil
			}
			return sprig[name].(func(int) (string, error))(count)
		}
	}
	return all
}

func unlessLong(count, each int, build func() string) (string, error) {
	if each > 0 && count > maxBytes/each {
		return "", errLongText
	}
	return build(), nil
}

// seqLength takes seq's arguments: LAST, FIRST LAST, or FIRST STEP LAST.
func seqLength(bounds []int) float64 {
	if len(bounds) == 0 {
		return 0
	}
	length := float64(bounds[len(bounds)-1])
	if len(bounds) > 1 {
		length -= float64(bounds[0])
	}
	if len(bounds) == 3 && bounds[1] != 0 {
		length /= float64(bounds[1])
	}
	return max(length, -length)
}
