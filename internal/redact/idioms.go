package redact

import (
	"regexp"
	"strings"
)

// idioms matches the places in which common programs take a password with no label right before it. The one group that matches is the password.
var idioms = regexp.MustCompile(strings.Join([]string{
	// URLs, chat services' webhooks among them, and connection strings. An image's digest looks like one, and is matched so that it can be told apart.
	`://[\w.%-]*:([^\s\d/]\S*)@`,
	`(?:://|\b)[\w.%-]*:([^\s/:]+)@(?:sha256:)?`,
	`https?://([\w-]{16,})@`,
	`(?:thin:|sqlplus )\w+/([^\s@]+)@`,
	`(?:/services/T\w+/B\w+/|/webhooks?/\d+/|/bot\d+:)([\w-]+)`,
	`(?i:authorization["']?[:= ]+["']?(?:bearer|basic|token|apikey)) +([^\s"']+)`,
	`(?m:^(?:Bearer|Basic) (\S+)$)`,
	`(?:Bearer|Basic) ([\w+/=.~-]{8,})`,
	`-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----\s*((?:[^-]|-[^-])*[^-\s])`,

	// SQL, and MongoDB's shell.
	`(?i:identified|set password)\b[^;]*?(?i:\bby|\bas|=)\s*(?i:password\s*\(?)?['"]([^'"]+)['"]`,
	`\.auth\(["'][^"']+["'], *["']([^"']+)`,

	// The files of Redis, PostgreSQL, JAAS, PgBouncer, HAProxy and their like, and a variable whose value comes before its name.
	`\buser .*? >(\S+)`,
	`(?m:^[ \t]*[\w.*/-]+:(?:\d+|\*):[\w.*-]+:[\w.*@-]+:(\S+)$)`,
	`\buser_\w+="([^"]+)"`,
	`(?m:^"[\w.-]+" +"([^"]+)")`,
	`(?m:^[ \t]*(?:user|machine|login)\b.*passw(?:or)?d +([^\s"']+))`,
	`(?m:^[^#\n]*password +([^\s"']{6,})[ \t]*$)`,
	`\bvalue["']?: *["']?([^\n"']+)["']?,?\s+["']?(?:name|key)["']?: *["']?[\w.-]*` + certain + `\b`,

	// Command lines, in which a list's items stand on lines of their own.
	`(?:\s-u|--user)[ =\n]["']?[\w.@-]+:([^\s"']+)`,
	`--[\w-]*` + certain + `["'][^"']{1,20}["']([^"']+)`,
	`\w:([^\s"']+)["']?\s*\|\s*chpasswd`,
	`echo (?:-n )?["']?([^\s"']+)["']? *\|.*--password-stdin`,
	`(?:htpasswd -\w*b\w* \S+|add_user|change_password|alias set \S+ \S+) \S+ ["']?([^\s"']+)`,
	`(?:mysql|mariadb|mongo|sshpass|login|cqlsh)\S*(?:[ \n]+\S+){0,12}?[ \n]-p[ \n]?["']?([^\s"'-][^\s"']*)`,
	`(?:sqlcmd|bcp|mosquitto_)\S*(?:[ \n]+\S+){0,12}?[ \n]-P[ \n]?["']?([^\s"']+)`, //nolint:misspell // the broker is spelt so
	`ldap\w+(?:[ \n]+\S+){0,12}?[ \n]-w[ \n]?["']?([^\s"']+)`,
	`(?:redis|valkey)-cli(?:[ \n]+\S+){0,12}?[ \n]-a[ \n]["']?([^\s"']+)`,
}, "|"))
