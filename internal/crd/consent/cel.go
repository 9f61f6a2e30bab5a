package consent

import (
	"fmt"

	"github.com/davit-k8s/davit/internal/finding"
)

// GivenCEL is true in the API server of a request that has a consent of its kind, expired or not.
// deletion is the code that allows a deletion; every other allows an update.
func GivenCEL(deletion finding.Code) string {
	return fmt.Sprintf(`[%s.split(' ')].exists(c, size(c) == 3 && c[0] == oldObject.metadata.uid && c[2].matches('^[0-9T:-]{19}Z$') && `+
		`c[1].split(',').exists(code, (code == '%s') == (request.operation == 'DELETE'))) && !%s`, valueCEL(Annotation), deletion, shippedCEL(Annotation))
}

// ExpiryCEL is the time at which a consent ends. It fails unless GivenCEL is true.
func ExpiryCEL() string { return fmt.Sprintf(`timestamp(%s.split(' ')[2])`, valueCEL(Annotation)) }

// CheckedCEL is true of the one update that davit has vouched for.
func CheckedCEL() string {
	return fmt.Sprintf(`%s == oldObject.metadata.uid + '/' + string(oldObject.metadata.generation) + '/' + request.options.?fieldManager.orValue('none') && !%s`,
		valueCEL(CheckedAnnotation), shippedCEL(CheckedAnnotation))
}

func valueCEL(annotation string) string {
	return fmt.Sprintf(`oldObject.metadata.?annotations[?'%s'].orValue('')`, annotation)
}

// shippedCEL is the function shipped.
func shippedCEL(annotation string) string {
	return fmt.Sprintf(`oldObject.metadata.?managedFields.orValue([]).exists(m, m.?fieldsV1[?'f:spec'].hasValue() && `+
		`m.fieldsV1[?'f:metadata'][?'f:annotations'][?'f:%s'].hasValue())`, annotation)
}
