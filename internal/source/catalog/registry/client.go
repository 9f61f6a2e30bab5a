// Package registry speaks the Registry gRPC API, by which catalog images serve
// their content: as a client that is a catalog.Catalog, and as a server of one.
package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/registry/wire"
)

// Scheme starts the location of a catalog that a server has.
const Scheme = "grpc://"

const (
	// maxIndex bounds what is kept of a listing. Manifests are not kept.
	maxIndex = 256 << 20
	// entryCost is what an entry is taken to need beside its own bytes.
	entryCost   = 512
	callTimeout = 5 * time.Minute
)

var errTooLarge = fmt.Errorf("it lists more than the limit of %d MiB, manifests aside", maxIndex>>20)

// Catalog is what a server listed at one moment. Manifests, descriptions and
// icons are asked of the server when they are wanted. It contains no connection.
type Catalog struct {
	// Digest differs when anything that the server lists does.
	Digest string

	address  string
	packages map[string]*catalog.Package
	offers   map[catalog.Offer][]string
}

func dial(address string) (*grpc.ClientConn, error) {
	// The passthrough resolver keeps an address from naming another kind of target, such as a socket file.
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, errors.New("write the address as HOST:PORT")
	}
	return grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(manifest.MaxSize)))
}

func call(ctx context.Context, address string, ask func(context.Context, wire.RegistryClient) error) error {
	connection, err := dial(address)
	if err == nil {
		defer func() { _ = connection.Close() }()
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		err = ask(ctx, wire.NewRegistryClient(connection))
	}
	switch {
	case err == nil:
		return nil
	case status.Code(err) == codes.Unavailable:
		return fmt.Errorf("ask %s: %w\nCheck that a catalog server listens there, without TLS", address, err)
	}
	return fmt.Errorf("ask %s: %w", address, err)
}

// AwaitLoss returns when a connection to the server is lost, as when it restarts
// with other content, or when the context ends.
func AwaitLoss(ctx context.Context, address string) {
	connection, err := dial(address)
	if err != nil {
		return
	}
	defer func() { _ = connection.Close() }()
	connection.Connect()
	for connected := false; ; {
		state := connection.GetState()
		if state == connectivity.TransientFailure || connected && state != connectivity.Ready || !connection.WaitForStateChange(ctx, state) {
			return
		}
		connected = state == connectivity.Ready
	}
}

// Read lists all that the server at HOST:PORT has.
func Read(ctx context.Context, address string) (*Catalog, error) {
	c := &Catalog{address: address, packages: map[string]*catalog.Package{}, offers: map[catalog.Offer][]string{}}
	if err := call(ctx, address, c.read); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Catalog) read(ctx context.Context, client wire.RegistryClient) error {
	stream, err := client.ListBundles(ctx, &wire.ListBundlesRequest{})
	if err != nil {
		return err
	}
	drafts, kept := map[string]*draft{}, 0
	// Servers list in any order, so the digest is of the sorted sums.
	var sums []string
	sum := func(m proto.Message) {
		data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m) // It has just been decoded.
		sums = append(sums, fmt.Sprintf("%x", sha256.Sum256(data)))
	}
	for {
		listed, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		sum(listed)
		listed.CsvJson, listed.Object = "", nil
		if kept += entryCost + proto.Size(listed); kept > maxIndex {
			return errTooLarge
		}
		if drafts[listed.PackageName] == nil {
			drafts[listed.PackageName] = newDraft()
		}
		drafts[listed.PackageName].add(listed)
	}
	for _, name := range slices.Sorted(maps.Keys(drafts)) {
		head, err := client.GetPackage(ctx, &wire.GetPackageRequest{Name: name})
		if code := status.Code(err); err != nil && code != codes.Unknown && code != codes.NotFound {
			return err
		}
		if kept += proto.Size(head); kept > maxIndex {
			return errTooLarge
		}
		sum(head)
		c.add(drafts[name].finish(name, head))
	}
	slices.Sort(sums)
	c.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256(fmt.Append(nil, sums)))
	return nil
}

func (c *Catalog) add(p *catalog.Package) {
	c.packages[p.Name] = p
	for _, b := range p.Bundles {
		for _, offer := range catalog.Offers(b.Properties) {
			c.offers[offer] = slices.Compact(append(c.offers[offer], p.Name))
		}
	}
}

// Name is the server's address.
func (c *Catalog) Name() string { return Scheme + c.address }

// Names lists the packages, sorted.
func (c *Catalog) Names(context.Context) ([]string, error) {
	return slices.Sorted(maps.Keys(c.packages)), nil
}

// Summaries asks the server about the newest bundle of each package.
func (c *Catalog) Summaries(ctx context.Context) (summaries []catalog.Summary, findings finding.List, err error) {
	for _, name := range slices.Sorted(maps.Keys(c.packages)) {
		if summary := catalog.Summarize(ctx, c, c.packages[name]); summary != nil {
			summaries = append(summaries, *summary)
		} else {
			findings = append(findings, c.packages[name].Findings...)
		}
	}
	return summaries, findings, ctx.Err()
}

// Package returns one package, or an error that wraps catalog.ErrNoPackage.
func (c *Catalog) Package(_ context.Context, name string) (*catalog.Package, error) {
	if p := c.packages[name]; p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("%s: %w", name, catalog.ErrNoPackage)
}

// Providers names, sorted, the packages in which some bundle makes the offer.
func (c *Catalog) Providers(_ context.Context, offer catalog.Offer) ([]string, error) {
	return c.offers[offer], nil
}

// get returns a bundle in full.
func (c *Catalog) get(ctx context.Context, b *catalog.Bundle) (whole *wire.Bundle, err error) {
	request := &wire.GetBundleRequest{PkgName: b.Package, CsvName: b.Name}
	if p := c.packages[b.Package]; p != nil {
		request.ChannelName = cmp.Or(p.ChannelsWith(b.Name)...)
	}
	err = call(ctx, c.address, func(ctx context.Context, client wire.RegistryClient) (err error) {
		whole, err = client.GetBundle(ctx, request)
		return err
	})
	return whole, err
}

// Content prefers the bundle's image, since a server may have made its CSV up from metadata.
func (c *Catalog) Content(ctx context.Context, b *catalog.Bundle) (catalog.Content, error) {
	if b.Image != "" {
		return catalog.Content{Image: b.Image}, nil
	}
	whole, err := c.get(ctx, b)
	if err != nil {
		return catalog.Content{}, err
	}
	objects := make([][]byte, len(whole.Object))
	for i, object := range whole.Object {
		objects[i] = []byte(object)
	}
	dir, err := catalog.InlineBundle(b.Package, objects)
	return catalog.Content{FS: dir}, err
}

// csv is empty if the server has none for the bundle.
func (c *Catalog) csv(ctx context.Context, b *catalog.Bundle) (*v1alpha1.ClusterServiceVersion, error) {
	whole, err := c.get(ctx, b)
	if err != nil || whole.CsvJson == "" {
		return &v1alpha1.ClusterServiceVersion{}, err
	}
	loaded, err := bundle.FromManifests(b.Name, [][]byte{[]byte(whole.CsvJson)})
	if err != nil {
		return nil, err
	}
	return loaded.CSV, nil
}

// Details reads what a bundle's ClusterServiceVersion says to people.
func (c *Catalog) Details(ctx context.Context, b *catalog.Bundle) (*catalog.Details, error) {
	csv, err := c.csv(ctx, b)
	if err != nil {
		return nil, err
	}
	return catalog.DetailsOf(csv), nil
}

// Icon reads a package's icon. It is nil if there is none.
func (c *Catalog) Icon(ctx context.Context, p *catalog.Package) (*catalog.Icon, error) {
	channel := p.Channel(p.DefaultChannel)
	if channel == nil {
		return nil, nil
	}
	csv, err := c.csv(ctx, p.Head(channel))
	if err != nil {
		return nil, err
	}
	return catalog.IconOf(csv)
}
