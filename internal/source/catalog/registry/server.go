package registry

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/registry/wire"
)

// drainTimeout is how long calls in flight may go on once the server is told to stop.
const drainTimeout = 2 * time.Second

// Serve answers the Registry API, health checks and reflection until the context ends.
func Serve(ctx context.Context, listener net.Listener, c catalog.Catalog) error {
	s := grpc.NewServer()
	wire.RegisterRegistryServer(s, &server{catalog: c})
	checks := health.NewServer()
	// Probes name the service in either way, or not at all.
	for _, service := range []string{"Registry", wire.Registry_ServiceDesc.ServiceName} {
		checks.SetServingStatus(service, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(s, checks)
	reflection.Register(s)
	defer context.AfterFunc(ctx, func() {
		defer time.AfterFunc(drainTimeout, s.Stop).Stop()
		s.GracefulStop()
	})()
	if err := s.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

type server struct {
	wire.UnimplementedRegistryServer
	catalog catalog.Catalog
}

// member is a bundle in one channel.
type member struct {
	catalog.Entry
	pkg     *catalog.Package
	channel *catalog.Channel
	bundle  *catalog.Bundle
}

func membersOf(p *catalog.Package) []member {
	bundles := make(map[string]*catalog.Bundle, len(p.Bundles))
	for _, b := range p.Bundles {
		bundles[b.Name] = b
	}
	var members []member
	for _, channel := range p.Channels {
		for _, entry := range channel.Entries {
			if b := bundles[entry.Name]; b != nil {
				members = append(members, member{entry, p, channel, b})
			}
		}
	}
	return members
}

func (m member) isHead() bool { return m.pkg.Head(m.channel) == m.bundle }

func (m member) supersedes(name string) bool {
	return m.Replaces == name || slices.Contains(m.Skips, name)
}

func (m member) edgeFrom(name string) *wire.ChannelEntry {
	return &wire.ChannelEntry{PackageName: m.pkg.Name, ChannelName: m.channel.Name, BundleName: m.Name, Replaces: name}
}

// members returns those of the named packages, less any that cannot be read.
func (s *server) members(ctx context.Context, names []string) ([]member, error) {
	var members []member
	for _, name := range names {
		if p, err := s.catalog.Package(ctx, name); err == nil {
			members = append(members, membersOf(p)...)
		}
	}
	return members, ctx.Err()
}

func (s *server) allMembers(ctx context.Context) ([]member, error) {
	names, err := s.catalog.Names(ctx)
	if err != nil {
		return nil, err
	}
	return s.members(ctx, names)
}

type apiRequest interface {
	GetGroup() string
	GetVersion() string
	GetKind() string
}

func (s *server) providers(ctx context.Context, request apiRequest) ([]member, error) {
	offer := catalog.Offer{API: schema.GroupVersionKind{Group: request.GetGroup(), Version: request.GetVersion(), Kind: request.GetKind()}}
	names, err := s.catalog.Providers(ctx, offer)
	if err != nil {
		return nil, err
	}
	members, err := s.members(ctx, names)
	return slices.DeleteFunc(members, func(m member) bool { return !slices.Contains(catalog.Offers(m.bundle.Properties), offer) }), err
}

func (s *server) pkg(ctx context.Context, name string) (*catalog.Package, error) {
	p, err := s.catalog.Package(ctx, name)
	if errors.Is(err, catalog.ErrNoPackage) {
		return nil, status.Errorf(codes.NotFound, "package %q not found", name)
	}
	return p, err
}

// find returns the newest bundle of a channel that is wanted. what says what that is.
func (s *server) find(ctx context.Context, packageName, channelName, what string, wanted func(member) bool) (*wire.Bundle, error) {
	p, err := s.pkg(ctx, packageName)
	if err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(membersOf(p), func(m member) bool { return m.channel.Name != channelName || !wanted(m) })
	if len(found) == 0 {
		return nil, status.Errorf(codes.NotFound, "package %q, channel %q: %s not found", packageName, channelName, what)
	}
	return s.whole(ctx, slices.MaxFunc(found, func(a, b member) int { return a.bundle.Compare(b.bundle) }))
}

func sendAll(stream grpc.ServerStreamingServer[wire.ChannelEntry], entries []*wire.ChannelEntry, err error) error {
	if err == nil && len(entries) == 0 {
		return status.Error(codes.NotFound, "no such channel entries found")
	}
	for _, entry := range entries {
		if err == nil {
			err = stream.Send(entry)
		}
	}
	return err
}

func (s *server) ListPackages(_ *wire.ListPackageRequest, stream grpc.ServerStreamingServer[wire.PackageName]) error {
	members, err := s.allMembers(stream.Context())
	for _, m := range slices.CompactFunc(members, func(a, b member) bool { return a.pkg == b.pkg }) {
		if err == nil {
			err = stream.Send(&wire.PackageName{Name: m.pkg.Name})
		}
	}
	return err
}

func (s *server) ListBundles(_ *wire.ListBundlesRequest, stream grpc.ServerStreamingServer[wire.Bundle]) error {
	members, err := s.allMembers(stream.Context())
	if err != nil {
		return err
	}
	for _, m := range members {
		listed := m.listed()
		// A bundle whose manifests cannot be read fails when it is asked for, and alone.
		if m.bundle.Image == "" && s.addManifests(stream.Context(), listed, m) != nil {
			listed = m.listed()
		}
		if err := stream.Send(listed); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) GetPackage(ctx context.Context, request *wire.GetPackageRequest) (*wire.Package, error) {
	p, err := s.pkg(ctx, request.Name)
	if err != nil {
		return nil, err
	}
	reply := &wire.Package{Name: p.Name, DefaultChannelName: p.DefaultChannel, Deprecation: deprecation(p.Deprecation)}
	for _, c := range p.Channels {
		reply.Channels = append(reply.Channels, &wire.Channel{Name: c.Name, CsvName: p.Head(c).Name, Deprecation: deprecation(c.Deprecation)})
	}
	return reply, nil
}

func (s *server) GetBundle(ctx context.Context, r *wire.GetBundleRequest) (*wire.Bundle, error) {
	return s.find(ctx, r.PkgName, r.ChannelName, "bundle "+r.CsvName, func(m member) bool { return m.Name == r.CsvName })
}

func (s *server) GetBundleForChannel(ctx context.Context, r *wire.GetBundleInChannelRequest) (*wire.Bundle, error) {
	return s.find(ctx, r.PkgName, r.ChannelName, "head", member.isHead)
}

func (s *server) GetBundleThatReplaces(ctx context.Context, r *wire.GetReplacementRequest) (*wire.Bundle, error) {
	return s.find(ctx, r.PkgName, r.ChannelName, "replacement for "+r.CsvName, func(m member) bool { return m.supersedes(r.CsvName) })
}

func (s *server) GetChannelEntriesThatReplace(r *wire.GetAllReplacementsRequest, stream grpc.ServerStreamingServer[wire.ChannelEntry]) error {
	members, err := s.allMembers(stream.Context())
	var entries []*wire.ChannelEntry
	for _, m := range members {
		if m.supersedes(r.CsvName) {
			entries = append(entries, m.edgeFrom(m.Replaces))
		}
	}
	return sendAll(stream, entries, err)
}

func (s *server) GetChannelEntriesThatProvide(r *wire.GetAllProvidersRequest, stream grpc.ServerStreamingServer[wire.ChannelEntry]) error {
	members, err := s.providers(stream.Context(), r)
	var entries []*wire.ChannelEntry
	for _, m := range members {
		entries = append(entries, m.edges(func(string) bool { return true })...)
	}
	return sendAll(stream, entries, err)
}

func (s *server) GetLatestChannelEntriesThatProvide(r *wire.GetLatestProvidersRequest, stream grpc.ServerStreamingServer[wire.ChannelEntry]) error {
	members, err := s.providers(stream.Context(), r)
	var entries []*wire.ChannelEntry
	for _, m := range members {
		if m.isHead() {
			entries = append(entries, m.edges(m.channel.Lists)...)
		}
	}
	return sendAll(stream, entries, err)
}

// edges returns the member's replaces, even if it is empty, and those of its skips that count.
func (m member) edges(counts func(skipped string) bool) []*wire.ChannelEntry {
	entries := []*wire.ChannelEntry{m.edgeFrom(m.Replaces)}
	for _, skipped := range m.Skips {
		if skipped != m.Replaces && counts(skipped) {
			entries = append(entries, m.edgeFrom(skipped))
		}
	}
	return entries
}

func (s *server) GetDefaultBundleThatProvides(ctx context.Context, r *wire.GetDefaultProviderRequest) (*wire.Bundle, error) {
	members, err := s.providers(ctx, r)
	if err != nil {
		return nil, err
	}
	for _, m := range members {
		if m.channel.Name == m.pkg.DefaultChannel && m.isHead() {
			return s.whole(ctx, m)
		}
	}
	return nil, status.Errorf(codes.NotFound, "no head of a default channel provides %s (%s/%s)", r.Kind, r.Group, r.Version)
}
