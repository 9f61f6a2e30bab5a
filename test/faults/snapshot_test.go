package faults_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/internal/engine/record"
)

var (
	caseName      = regexp.MustCompile(`case\d{4}`)
	versionInPath = regexp.MustCompile(`^/(api|apis/[^/]+)/[^/]+/`)
	// accidents are hashes, UIDs, times and generated names.
	accidents = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{8,}\b|[0-9A-Za-z]{30,}|\d{4}-\d\d-\d\dT[0-9:.]+Z|install-[a-z0-9]{5}\b`)
	// neighbours is the warning that other cases in the same cluster cause while their webhooks are down.
	neighbours = regexp.MustCompile(`warning KindsUnlisted: .*\n`)
	// passing objects are the control plane's own, and say nothing that their Deployment does not.
	passing = regexp.MustCompile(`^/registry/(events|pods|replicasets)/`)
	// incidental fields count writes, or tell the way by which a state was reached.
	incidental = regexp.MustCompile(`\.(resourceVersion|observedGeneration|uid)$|^\S+ metadata\.generation$|^(Deployment|Lease)/\S+ (status|spec\.holderIdentity)$|^ClusterServiceVersion/\S+ status\.conditions$`)
	// history is what a rollback after a refusal adds to.
	history = regexp.MustCompile(` history=|deployment.kubernetes.io/revision=|^[^W]\S* since=`)
)

// generalise gives a text as it would be in any case.
func generalise(text string) string {
	return accidents.ReplaceAllString(neighbours.ReplaceAllString(caseName.ReplaceAllString(text, "NS"), ""), "#")
}

// etcd follows what etcd itself stores. So it misses no kind of object, and sees the version that each is stored in.
type etcd struct {
	endpoint string
	client   *http.Client
	revision int64
	objects  map[string]stored
	// stage is the present one, and born the stage in which each object was first seen.
	stage int
	born  map[types.UID]int
	// changes counts those to the objects of cases.
	changes int64
}

// stored is an object of a case.
type stored struct {
	namespace string
	uid       types.UID
	owners    []types.UID
	lines     []string
}

func newEtcd(endpoint string, client *http.Client) *etcd {
	return &etcd{endpoint: endpoint, client: client, objects: map[string]stored{}, born: map[types.UID]int{}}
}

type etcdRange struct {
	Header struct {
		Revision int64 `json:",string"`
	}
	KVs []struct{ Key, Value []byte }
}

func (e *etcd) list(ctx context.Context, query map[string]any) (reply etcdRange, err error) {
	query["key"], query["range_end"] = []byte("/registry/"), []byte("/registry0")
	body, err := json.Marshal(query)
	if err != nil {
		return reply, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.endpoint+"/v3/kv/range", bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	response, err := e.client.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("etcd answered %s", response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply, err
}

// read catches up with one revision.
func (e *etcd) read(ctx context.Context) error {
	keys, err := e.list(ctx, map[string]any{"keys_only": true})
	if err != nil || keys.Header.Revision == e.revision {
		return err
	}
	changed, err := e.list(ctx, map[string]any{"revision": keys.Header.Revision, "min_mod_revision": e.revision + 1})
	if err != nil {
		return err
	}
	present := map[string]stored{}
	for _, kv := range keys.KVs {
		if object, known := e.objects[string(kv.Key)]; known {
			present[string(kv.Key)] = object
		}
	}
	e.changes += int64(len(e.objects) - len(present))
	for _, kv := range changed.KVs {
		if namespace := caseName.Find(slices.Concat(kv.Key, kv.Value)); namespace != nil && !passing.Match(kv.Key) {
			e.changes++
			if present[string(kv.Key)], err = e.open(string(namespace), kv.Value); err != nil {
				return fmt.Errorf("read %s: %w", kv.Key, err)
			}
		}
	}
	e.objects, e.revision = present, keys.Header.Revision
	return nil
}

func (e *etcd) open(namespace string, value []byte) (stored, error) {
	object, err := decode(value)
	if err != nil {
		return stored{}, err
	}
	s := stored{namespace: namespace, uid: object.GetUID()}
	for _, owner := range object.GetOwnerReferences() {
		s.owners = append(s.owners, owner.UID)
	}
	if _, seen := e.born[s.uid]; !seen {
		e.born[s.uid] = e.stage
	}
	// An object that was deleted and made again is not the same.
	object.Object["since"] = e.born[s.uid]
	if object.GetKind() != "Widget" {
		object.SetManagedFields(nil)
	}
	for key, value := range object.Object {
		s.lines = flatten(s.lines, object.GetKind()+"/"+object.GetName()+" "+key, value)
	}
	return s, nil
}

func decode(value []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if value[0] == '{' {
		return object, object.UnmarshalJSON(value)
	}
	typed, gvk, err := scheme.Codecs.UniversalDeserializer().Decode(value, nil, nil)
	if err == nil {
		object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	}
	if err != nil {
		return nil, err
	}
	object.SetGroupVersionKind(*gvk)
	secret, isSecret := typed.(*corev1.Secret)
	if isSecret {
		// A value is compressed, or a private key.
		object.Object["data"] = strings.Join(slices.Sorted(maps.Keys(secret.Data)), " ")
	}
	if isSecret && secret.Labels[record.HeadLabel] != "" {
		r, err := record.Open(secret)
		if err != nil {
			return nil, err
		}
		var revisions []string
		for _, revision := range r.Revisions {
			revisions = append(revisions, fmt.Sprint(revision.Number, " ", revision.Operation, " ", revision.Info.Version, " ", revision.Status))
		}
		object.Object["record"] = fmt.Sprint(r.Latest().Status, " ", r.Latest().Info.Version)
		object.Object["history"], object.Object["inventory"] = revisions, r.Inventory
	}
	return object, nil
}

// flatten adds a line for each value. Conditions go by their type.
func flatten(lines []string, path string, value any) []string {
	if incidental.MatchString(path) {
		return lines
	}
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			lines = flatten(lines, path+"."+key, inner)
		}
		if len(value) > 0 {
			return lines
		}
	case []any:
		for i, inner := range value {
			key := any(i)
			if fields, _ := inner.(map[string]any); strings.HasSuffix(path, ".conditions") {
				key = fields["type"]
			}
			lines = flatten(lines, fmt.Sprint(path, ".", key), inner)
		}
		return lines
	}
	return append(lines, generalise(fmt.Sprint(path, "=", value)))
}

// snapshot is all that a case has in the cluster, as sorted lines of KIND/NAME PATH=VALUE.
type snapshot []string

func (e *etcd) snapshot(namespace string) snapshot {
	var lines snapshot
	var objects []stored
	living := map[types.UID]bool{}
	for _, object := range e.objects {
		if living[object.uid] = true; object.namespace == namespace {
			objects = append(objects, object)
		}
	}
	for _, object := range objects {
		lines = append(lines, object.lines...)
		if slices.ContainsFunc(object.owners, func(uid types.UID) bool { return !living[uid] }) {
			name, _, _ := strings.Cut(object.lines[0], " ")
			lines = append(lines, name+" has an owner that is gone")
		}
	}
	slices.Sort(lines)
	return lines
}

func (s snapshot) check(want []string) error {
	for _, pattern := range want {
		text, forbidden := strings.CutPrefix(pattern, "!")
		switch at := slices.IndexFunc(s, regexp.MustCompile(text).MatchString); {
		case forbidden && at >= 0:
			return fmt.Errorf("the undisturbed run left %s", s[at])
		case !forbidden && at < 0:
			return fmt.Errorf("the undisturbed run left nothing like %s", text)
		}
	}
	return nil
}

func (s snapshot) differs(control snapshot, ignoreHistory bool) error {
	surplus := map[string]int{}
	for _, line := range s {
		surplus[line]++
	}
	for _, line := range control {
		surplus[line]--
	}
	var lines []string
	for line, n := range surplus {
		if n != 0 && (!ignoreHistory || !history.MatchString(line)) {
			lines = append(lines, fmt.Sprintf("%.400s (%+d)", line, n))
		}
	}
	if slices.Sort(lines); len(lines) > 0 {
		return fmt.Errorf("%d lines differ from the undisturbed run's:\n%s", len(lines), strings.Join(lines[:min(len(lines), 14)], "\n"))
	}
	return nil
}
