package release

// GeneratedValue is one result of a random function in a chart, and the places where it landed.
type GeneratedValue struct {
	Function string `json:"function"`
	// Subject is the element of the loop that it was generated for, such as a user's name.
	Subject string `json:"subject,omitempty"`
	// Call identifies a generated value that no place identifies: a time, a part of a name, or one that rolls pods.
	Call string `json:"call,omitempty"`
	// Site is a hash of the chart, a colon, and a hash of where in it the call stands.
	Site string `json:"site,omitempty"`
	// Args is a hash of the arguments, for a result that depends on them, as a certificate does.
	Args string `json:"args,omitempty"`
	// Follows means that an argument is itself a generated value.
	Follows bool `json:"follows,omitempty"`
	// Value is the result as JSON. It is empty if only what was made of it is known.
	Value  string  `json:"value,omitempty"`
	Places []Place `json:"places,omitempty"`
}

// Place is a field that contains a generated value, alone or within a longer text.
type Place struct {
	// Object has the component's namespace if its manifest has none.
	Object Ref    `json:"object"`
	Path   string `json:"path"`
	// Label is what precedes the value on its line, and Section the headings above it.
	Label   string `json:"label,omitempty"`
	Section string `json:"section,omitempty"`
	// Text is the value as it stands there, decoded if it is in a Secret.
	Text []byte `json:"text"`
	// Encoded means that the field has it in base64 together with other text. Text, Label and Start are then of the decoded field.
	Encoded bool `json:"encoded,omitempty"`
	// Start is where in the field it stands, for a text so short that it may occur by chance too.
	Start int `json:"start,omitempty"`
	// Derived means that Text is made from the generated value in a way that cannot be reversed, as a hash is.
	Derived bool `json:"derived,omitempty"`
	// Recipe, for a hash of a generated value, identifies all else that goes into it.
	Recipe string `json:"recipe,omitempty"`
	// Stale means that a rollback has put in the Text of a revision with another Recipe.
	Stale bool `json:"-"`
	// Rendered, if set, is a hash of what the chart rendered there, for which Text was put in.
	Rendered string `json:"rendered,omitempty"`
	// Replaced, if set, is a hash of the text that this revision replaced.
	Replaced string `json:"replaced,omitempty"`
}
