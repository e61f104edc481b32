package target

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/pkg/auth"
	"github.com/loadtest/loadtest/pkg/result"
)

// index is an AI Search index as the workspace describes it.
type index struct{ gjson.Result }

// searchEndpoint is the endpoint that serves an index. It is empty if it may not be read.
type searchEndpoint struct{ gjson.Result }

// Why an index's queries take the workspace's route.
const (
	slowPersonalToken = "a personal access token cannot use the optimized route; sign in with OAuth"
	slowPastedURL     = "the URL given is the workspace's; name the index with --index"
	slowReranker      = "the workspace sends reranked queries through its own URL; leave out the reranker to use the optimized route"
	slowManaged       = "the workspace names no optimized URL for this index, as happens to managed embeddings " +
		"behind IP access lists or without public network access; self-managed embeddings avoid that"
	slowUnnamed = "the workspace names no optimized URL for this index; ask Databricks whether its endpoint can have one"
)

func indexGrants(name string) string {
	parts := strings.Split(name, ".")
	return fmt.Sprintf("USE CATALOG on %s, USE SCHEMA on %s and SELECT on %s", parts[0], strings.Join(parts[:2], "."), name)
}

func (t *Target) resolveIndex(ctx context.Context, name string, pasted *url.URL) (err error) {
	var x index
	var host searchEndpoint
	t.UpdateWait, err = t.poll(ctx, t.spec.Wait, func() (waitingFor string, err error) {
		if x.Result, err = t.get(ctx, indexPath(name)); err != nil {
			return "", t.lookupFailed("index "+name, indexGrants(name), err)
		}
		if host.Result, err = t.getIfAllowed(ctx, searchPath(x.Get("endpoint_name").Str)); err != nil {
			return "", fmt.Errorf("reading the endpoint of index %s: %w", name, err)
		}
		switch {
		case !x.ready() && !strings.Contains(x.Get("status.detailed_state").Str, "FAILED"):
			waitingFor = name + " to be ready"
		case host.scaling():
			waitingFor = "the scaling change of " + x.Get("endpoint_name").Str + " to be applied"
		}
		return waitingFor, t.checkPasted(pasted, name, x.url())
	})
	if err != nil {
		return err
	}
	t.index, t.grants = &x, indexGrants(name)
	t.Description = result.Target{Kind: result.SearchIndex, Name: name, Index: t.describeIndex(x, host)}
	if !x.ready() {
		return fmt.Errorf("index %s is not ready (%s): try again once it is online, or wait longer with --wait",
			name, t.secrets.Show(cmp.Or(x.Get("status.message").Str, "no reason is given"), nil))
	}
	embedderIDs, err := t.readEmbedders(ctx)
	if err != nil {
		return err
	}
	if reason := t.slowRoute(x, pasted); reason != "" {
		return t.takeSlowRoute(ctx, reason)
	}
	return t.take(ctx, route{url: x.url(), details: auth.IndexDetails(cmp.Or(x.Get("name").Str, name), embedderIDs...)})
}

// getIfAllowed returns nothing for what the principal may not see, as querying an index takes no right to that.
func (t *Target) getIfAllowed(ctx context.Context, path string) (gjson.Result, error) {
	described, err := t.get(ctx, path)
	if status := statusOf(err); status == http.StatusForbidden || status == http.StatusNotFound {
		return gjson.Result{}, nil
	}
	return described, err
}

func (t *Target) describeIndex(x index, host searchEndpoint) *result.Index {
	d := &result.Index{
		PrimaryKey: x.Get("primary_key").Str, Rows: x.Get("status.indexed_row_count").Int(),
		Dimension: int(x.vectorColumn().Get("embedding_dimension").Int()), FullText: x.Get("index_subtype").Str == "FULL_TEXT",
		Endpoint: x.Get("endpoint_name").Str, EndpointRead: host.Exists(), TargetQPS: host.targetQPS(), Scaling: host.scaling(),
		StorageOptimized: host.Get("endpoint_type").Str == "STORAGE_OPTIMIZED", Indexes: int(host.Get("num_indexes").Int()),
	}
	if embedders := x.embedders(); len(embedders) > 0 {
		d.Embedder = embedders[0]
	}
	if given := t.spec.CurrentTargetQPS; !d.EndpointRead {
		d.TargetQPS = given
	} else if given != 0 && given != d.TargetQPS {
		t.spec.Logf("Ignoring --current-target-qps: endpoint %s reports a target_qps of %d.", d.Endpoint, d.TargetQPS)
	}
	return d
}

// readEmbedders returns the ids of the route-optimized embedding endpoints, which the index's token must cover.
func (t *Target) readEmbedders(ctx context.Context) (ids []string, err error) {
	for i, name := range t.index.embedders() {
		var e endpoint
		if e.Result, err = t.getIfAllowed(ctx, endpointPath(name)); err != nil {
			return nil, fmt.Errorf("reading embedding endpoint %s: %w", name, err)
		}
		if e.optimized() {
			ids = append(ids, e.id())
		}
		if i == 0 && e.Exists() {
			t.Description.Index.EmbedderKind = e.kind()
		}
		if i == 0 || e.optimized() {
			t.grants += ", and " + queryGrant(name)
		}
	}
	return ids, nil
}

func (t *Target) slowRoute(x index, pasted *url.URL) string {
	named := x.url() != "" && !t.onWorkspace(x.url())
	switch {
	case !t.Workspace.OAuth():
		if pasted != nil && !t.onWorkspace(pasted.String()) {
			return "" // the pasted route is kept, and its token refused with the reason
		}
		return slowPersonalToken
	case !named && len(x.embedders()) > 0:
		return slowManaged
	case !named:
		return slowUnnamed
	case pasted != nil && t.onWorkspace(pasted.String()):
		return slowPastedURL
	}
	return ""
}

func (t *Target) takeSlowRoute(ctx context.Context, reason string) error {
	t.Description.Index.SlowRoute = reason
	return t.take(ctx, route{url: t.Workspace.Host() + indexPath(t.Description.Name) + "/query"})
}

// UseReranker moves an index to the route that the workspace names for reranked
// queries. Call it before reading the Target's fields for a load that reranks.
func (t *Target) UseReranker(ctx context.Context) error {
	if t.index == nil || t.Description.Route != result.Optimized {
		return nil
	}
	described, err := t.get(ctx, indexPath(t.Description.Name)+"?ensure_reranker_compatible=true")
	if err != nil {
		return t.lookupFailed("index "+t.Description.Name, t.grants, err)
	}
	if origin(index{described}.url()) == origin(t.URL) {
		return nil
	}
	return t.takeSlowRoute(ctx, slowReranker)
}

func (x index) ready() bool { return x.Get("status.ready").Bool() }

// url is where the workspace says that queries go, if it does.
func (x index) url() string {
	if base := withScheme(x.Get("status.index_url").Str); base != "" {
		return strings.TrimSuffix(base, "/") + "/query"
	}
	return ""
}

func (x index) spec() gjson.Result {
	if spec := x.Get("delta_sync_index_spec"); spec.IsObject() {
		return spec
	}
	return x.Get("direct_access_index_spec")
}

func (x index) textColumn() gjson.Result   { return x.spec().Get("embedding_source_columns.0") }
func (x index) vectorColumn() gjson.Result { return x.spec().Get("embedding_vector_columns.0") }

// embedders names the index's embedding endpoints, first the one that embeds queries.
func (x index) embedders() (names []string) {
	for _, field := range []string{"model_endpoint_name_for_query", "embedding_model_endpoint_name"} {
		if name := x.textColumn().Get(field).Str; name != "" {
			names = append(names, name)
		}
	}
	return slices.Compact(names)
}

func (e searchEndpoint) scaling() bool {
	return e.Get("scaling_info.state").Str == "SCALING_CHANGE_IN_PROGRESS"
}

// targetQPS is zero if none is set. Older workspaces call it min_qps.
func (e searchEndpoint) targetQPS() int {
	return max(0, int(cmp.Or(e.Get("scaling_info.requested_target_qps").Int(), e.Get("scaling_info.requested_min_qps").Int())))
}
