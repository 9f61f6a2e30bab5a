package finding

import (
	"errors"
	"slices"
	"testing"
)

var (
	plain = Define(Definition{Code: "TestPlain", Severity: Blocking})
	lossy = Define(Definition{Code: "TestLossy", Severity: Blocking, LosesData: true})
	final = Define(Definition{Code: "TestFinal", Severity: Blocking, Unwaivable: true})
)

func TestWaive(t *testing.T) {
	const object = "Deployment/shop/web"
	tests := []struct {
		name   string
		code   Code
		allow  string
		backup bool
		blocks []Code
		unused bool
	}{
		{name: "by code", code: plain, allow: "TestPlain"},
		{name: "by code in any case", code: plain, allow: "testplain"},
		{name: "by full object", code: plain, allow: "TestPlain:Deployment/shop/web"},
		{name: "by name", code: plain, allow: "TestPlain:web"},
		{name: "not by part of a name", code: plain, allow: "TestPlain:eb", blocks: []Code{plain}, unused: true},
		{name: "not by another code", code: plain, allow: "TestLossy", blocks: []Code{plain}, unused: true},
		{name: "a loss needs a backup", code: lossy, allow: "TestLossy", blocks: []Code{lossy, BackupRequired}},
		{name: "a loss with a backup", code: lossy, allow: "TestLossy", backup: true},
		{name: "never a final code", code: final, allow: "TestFinal", blocks: []Code{final}, unused: true},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			waiver, err := ParseWaiver(tt.allow)
			if err != nil {
				t.Fatal(err)
			}
			found := List{tt.code.On(object, "cause")}.Waive(Waivers{waiver}, tt.backup)
			var blocks []Code
			if refusal, ok := errors.AsType[*Refusal](found.Err()); ok {
				for _, f := range refusal.Findings {
					blocks = append(blocks, f.Code)
				}
			}
			if !slices.Equal(blocks, tt.blocks) {
				t.Errorf("blocking codes = %v, want %v", blocks, tt.blocks)
			}
			if unused := (Waivers{waiver}).Unused(found); (len(unused) > 0) != tt.unused {
				t.Errorf("unused = %v, want any: %v", unused, tt.unused)
			}
		})
	}
}

func TestASuggestedWaiverIsOneWordForTheShell(t *testing.T) {
	if got, want := plain.Allow("Role/ns/a;b").Flag(), "--allow '"+string(plain)+":Role/ns/a;b'"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestParseWaiverRejectsUnknownCode(t *testing.T) {
	if w, err := ParseWaiver("NoSuchCode:x"); err == nil {
		t.Errorf("got %v, want an error", w)
	}
}

func TestSortedPutsGravestFirstAndDropsRepeats(t *testing.T) {
	note, block := plain.On("a", "x").As(Note), plain.On("b", "x")
	if got, want := (List{note, block, note}).Sorted(), (List{block, note}); !slices.EqualFunc(got, want, Finding.Equal) {
		t.Errorf("got %v, want %v", got, want)
	}
}
