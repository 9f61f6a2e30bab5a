package chart

import "strings"

// codeOf returns what a template's actions say outside their quotes and comments. Most of a chart is
// plain text, such as dashboards and CRDs, which is not worth searching for the name of a function.
func codeOf(template string) string {
	var code strings.Builder
	for {
		_, action, found := strings.Cut(template, "{{")
		if !found {
			return code.String()
		}
		for action != "" && !strings.HasPrefix(action, "}}") {
			length := quotedLength(action)
			if length == 0 {
				length = 1
				code.WriteByte(action[0])
			}
			action = action[length:]
		}
		template = action
	}
}

// quotedLength is the length of the quotation or the comment that starts a text, or 0.
func quotedLength(text string) int {
	if strings.HasPrefix(text, "/*") {
		_, rest, _ := strings.Cut(text[len("/*"):], "*/")
		return len(text) - len(rest)
	}
	quote := text[0]
	if quote != '"' && quote != '`' && quote != '\'' {
		return 0
	}
	for i := 1; i < len(text); i++ {
		if text[i] == quote {
			return i + 1
		}
		if text[i] == '\\' && quote != '`' {
			i++
		}
	}
	return len(text)
}
