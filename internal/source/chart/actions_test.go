package chart

import "testing"

func TestCodeOfKeepsEveryCall(t *testing.T) {
	for template, want := range map[string]string{
		`from: now {{ a }} it's {{b}}`:        " a b",
		`{{ printf "}}\"" now }}`:             " printf  now ",
		"{{`{{ now }}\\`}}{{ a '\"' now }}":   " a  now ",
		`{{- /* it's }} now */ -}}{{ uuid }}`: "-  - uuid ",
		`{{ a "open`:                          " a ",
	} {
		if got := codeOf(template); got != want {
			t.Errorf("%s: got %q, want %q", template, got, want)
		}
	}
}
