package redact_test

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/redact"
)

func TestThePasswordsInAText(t *testing.T) {
	// What stands between « and » must be hidden, and nothing else.
	for _, marked := range []string{
		"redis://:«Hunter2»@db:6379",
		"pg://u:«p@ss»@db/shop",
		"root:«hunter»@tcp(db:3306)/shop",
		"jdbc:oracle:thin:shop/«hunter»@db",
		"--db-password=«Hunter2»\n--host=db",
		"--token\n«Hunter2»\n--host\ndb",
		"curl -u shop:«hunter» http://db",
		"port 6379\nrequirepass «hunter»\nmasterauth «Hunter2»\nuser shop on >«hunting» +get",
		`{"apiKey": "«two words»", "host": "db"}`,
		"host=db;Password=«Xy;Zq8&77»",
		"Authorization: Bearer «abc.def.ghi»",
		"authorization: \"bearer «roses»\"\nBearer «tulip»",
		"clientSecret: «9f8a7b6c5d»\nbindPW: «hunter»",
		"<password>«Hunter2</password>»\n<host>db</host>",
		`<property name="password" value="«Hunter2»"/>`,
		"- name: DB_PASSWORD\n  value: «hunter»",
		"CREATE USER b WITH PASSWORD '«hunter»';",
		"define('DB_PASSWORD', '«one1»'); $c['password'] = '«two2»';",
		"password: «the horse battery»\n  «and staple»\nhost: db",
		"password: >-\n  «hunter»\npasswords:\n- «first»\n- «second»\nhosts:\n- third",
		"auth:\n  password: «hunter»",
		"token:\n  enabled: yes\nimage: shop:v1.2@sha256:abc",
		"DB_PASSWORD_PROD=«hunter»\nDB_PASSWORD_FILE=shop.txt\ndbPassword2: «hunting»",
		"<password>\n  «hunter»\n</password>",
		`password = """«hunter»"""`,
		"--password \\\n  «hunter»",
		"pg://u:«x/yz»@db\npassword: «/hunter»",
		"mysql «-pHunter22»; redis-cli -a «Hunter2!x» ping",
		"routing_key: «R0UT1NG»\nid: «9f8a7b6c5d4e3f2a1b0c9f8a7b6c5d4e»",
		"topology_key: kubernetes.io/hostname\nHttp2Enabled: yes\nsecretName: shopTLS\nauthMode: basic",
		"MYSQL_PWD=«hunter»\nREDISCLI_AUTH=«hunterhunt»\nERLANG_COOKIE=«chocolate»\nTLS_SECRET=shop-tls",
		"mysql -u root -p«hunter» shop\nredis-cli -h db -a «hunting» ping",
		"mongodump -u root -p «hunter» && sshpass -p «hunting» ssh db",
		"CREATE USER a IDENTIFIED WITH caching_sha2_password BY '«hunter»'; SET PASSWORD FOR 'a'@'%' = '«hunting»';",
		"ADMIN_CREDS=«admin:hunter»\necho \"root:«hunting»\" | chpasswd\nrabbitmqctl add_user shop «rabbit-1»",
		"smtp_auth_password: «correct-horse»\nsmtp_auth_secret: «tulip»\nmasterauth «garden»\nservice_key: «roses»",
		"regex: ([A-Fa-f0-9]{1,4})",
		"ARGS+=(\"--requirepass\")\nARGS+=(\"«sunshine1»\")\nDBPW=«sunshine7»",
		"authorization:\n  credentials: «correct-horse»\nsecret: «battery-staple»\nslack_api_url: «https://example.com/hook»\nauth: basic",
		`{"name":"DB_PASSWORD","value":"«sunflower1»"}`,
		"{\n  \"name\": \"DB_PASSWORD\",\n  \"value\": \"«sunflower2»\"\n}",
		"<name>db.password</name>\n<value>«sunflower3</value>»\n<name>host</name><value>db</value>",
		"PlainLoginModule required user_admin=\"«tulips»\";\n\"bob\" \"«roses»\"\necho «lilies» | docker login --password-stdin",
		"CREATE USER b WITH PASSWORD E'«winter-2024!»';\nREDISCLI_AUTH=«wordten»\ndb.auth(\"root\", \"«wordseven»\")",
		"user alice password «tulips» groups a\nuser bob insecure-password «roses»\nauthentication password «lilies»",
		"- value: «tulips»\n  name: DB_PASSWORD\n- value: shop\n  name: DB_HOST",
		"basic_auth_users:\n  bob: «tulips»\nhost: shop",
		"keytool -storepass «zebrahorse» -keypass «zebrafoal» -list\n-srcstorepass\n«zebramare»",
		"api_url: https://hooks.example.com/services/T024BE7LD/B01ABCDEF/«kqZrTbWmXcLpVnHsDfGjYuEa»",
		"sentinel auth-pass «mymaster horse-one1»\nauth_pass «horse-two2»\nbindpw «horse-three3»",
		"db:5432:shop:bob:«tulips»\n*:*:*:alice:«roses»\nfe80:1:2:3",
		"passwords:\n  admin: «winter2024!»\nhost: shop\nldap_default_authtok = «tulips»",
		"sqlcmd -U sa -P «tulips»\nldapsearch -D cn=admin -w «roses»",
		"login bob «hunter2024» at server01, or «winter24!»",
		"passwordList:\n- «tulips»\nhosts:\n- shop\n[passwords]\nbob = «roses»\n[server]\nhost = shop",
		`{"user":"app","password":"«my\"horse»","host":"shop"} password: '«it''s-mine»'`,
		"existingSecret: shop-db2",
		"--ask-password\n--verbose",
		"ALLOW_EMPTY_PASSWORD=true",
		"password: /run/secrets/db\ntoken: ${FROM_ENV}",
		"# the password should be long\nhttp://db:80/a@b",
	} {
		text, want := strings.NewReplacer("«", "", "»", "").Replace(marked), regexp.MustCompile("«.*?»").ReplaceAllString(marked, redact.Hidden)
		if got := redact.Hider(append(redact.Labelled(text), redact.Unlabelled(text)...))(text); got != want {
			t.Errorf("got %q, want %q", got, want)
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

func TestThePasswordsInValues(t *testing.T) {
	type object = map[string]any
	got := redact.InValues(object{
		"db":    object{"password": "one1", "existingSecret": "shop-db", "host": "db", "passwords": object{"bob": "two2"}},
		"token": object{"value": "three", "audience": "shop"},
		"users": []any{object{"name": "bob", "pass": "four"}},
	})
	if slices.Sort(got); !slices.Equal(got, []string{"four", "one1", "three", "two2"}) {
		t.Errorf("got %q", got)
	}
}

func TestWhatStandsInThePlaceOfAPassword(t *testing.T) {
	if got := redact.Counterparts("bob|tulips|rw\nalice|none|r\nroses", "bob|(hidden)|rw\n(hidden)"); !slices.Equal(got, []string{"tulips"}) {
		t.Errorf("got %q", got)
	}
}

func TestThePasswordsInAMessage(t *testing.T) {
	const message = `secret "shop-db2" not found; token expired; dial pg://app:%s@db, app:%[1]s@tcp(db) and host=db password=%[1]s`
	if got, want := redact.Message(fmt.Sprintf(message, "tulips")), fmt.Sprintf(message, redact.Hidden); got != want {
		t.Errorf("got %s", got)
	}
}

func TestWhatStandsNearAPasswordsLabel(t *testing.T) {
	for _, marked := range []string{
		`"bindCredential": ["«tulips»"],` + "\n" + `"vendor": ["other"]`,
		`"bindCredential": [` + "\n" + `  "«tulips»"`,
		"CREATE USER app WITH PASSWORD\n  '«tulips»';\nGRANT ALL TO 'reader';",
		`db.changeUserPassword("app", "«tulips»")`,
		`echo "«db:5432:*:app:tulips»" > ~/.pgpass`,
		`psql -c "ALTER USER app PASSWORD '«tulips»'" -h db`,
		"setpassword bob «hunter2»",
		`setPassword("«my\"horse»", '«it''s-mine»')`,
		`password_file = "shop.txt"`,
		`export PGPASSWORD="${FROM_ENV}" PORT=5432`,
		"# the password should be long",
	} {
		text, want := strings.NewReplacer("«", "", "»", "").Replace(marked), regexp.MustCompile("«.*?»").ReplaceAllString(marked, redact.Hidden)
		if got := redact.Nearby(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestARedactedErrorKeepsItsCause(t *testing.T) {
	if err := redact.Error(fmt.Errorf("tulips: %w", io.EOF), "(hidden): EOF"); !errors.Is(err, io.EOF) || err.Error() != "(hidden): EOF" {
		t.Errorf("got %v", err)
	}
}
