package redact_test

import (
	"slices"
	"testing"

	"github.com/davit-k8s/davit/internal/redact"
)

func TestLabelled(t *testing.T) {
	for text, want := range map[string][]string{
		"redis://:Hunter2@db:6379":                                {"Hunter2"},
		"pg://u:p@ss@db/shop":                                     {"p@ss"},
		"--db-password=Hunter2\n--host=db":                        {"Hunter2"},
		"--token\nHunter2\n--host\ndb":                            {"Hunter2"},
		"port 6379\nrequirepass Hunter2":                          {"Hunter2"},
		`{"apiKey": "two words", "host": "db"}`:                   {"two words"},
		"host=db;Password=Hunter2;user=shop":                      {"Hunter2"},
		"Authorization: Bearer abc.def.ghi":                       {"abc.def.ghi"},
		"clientSecret: 9f8a7b6c5d":                                {"9f8a7b6c5d"},
		"<password>Hunter2</password>\n<host>db</host>":           {"Hunter2"},
		`<property name="password" value="Hunter2"/>`:             {"Hunter2"},
		"- name: DB_PASSWORD\n  value: hunter":                    {"hunter"},
		"CREATE USER b WITH PASSWORD 'hunter';":                   {"hunter"},
		"define('DB_PASSWORD', 'one1'); $c['password'] = 'two2';": {"one1", "two2"},
		"password: >-\n  hunter":                                  {"hunter"},
		"bindPW: hunter\nmasterauth Hunter2":                      {"hunter", "Hunter2"},
		"root:hunter@tcp(db:3306)/shop":                           {"hunter"},
		"auth:\n  password: hunter":                               {"hunter"},
		"token:\n  enabled: yes\nimage: shop:v1.2@sha256:abc":     nil,
		"existingSecret: shop-db2":                                nil,
		"--ask-password\n--verbose":                               nil,
		"ALLOW_EMPTY_PASSWORD=true":                               nil,
		"password: /run/secrets/db\ntoken: ${FROM_ENV}":           nil,
		"# the password should be long\nhttp://db:80/a@b":         nil,
	} {
		if got := redact.Labelled(text); !slices.Equal(got, want) {
			t.Errorf("Labelled(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestHider(t *testing.T) {
	hide := redact.Hider([]string{"abcd", "abcdef\n", "a"})
	const want = `a (hidden) "(hidden)" (hidden)`
	if got := hide(`a abcdef "abcdef\n" YWJjZA==`); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
