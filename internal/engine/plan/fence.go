package plan

// SealCRD is the EmptyCRD that comes just before the CRD itself is deleted.
type SealCRD struct{ EmptyCRD }
