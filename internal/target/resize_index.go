package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/loadtest/loadtest/pkg/result"
)

// noTarget once removed a target_qps, and may still.
const noTarget = -1

// searchSize is the target_qps of the endpoint that serves an index.
type searchSize struct {
	target *Target
	name   string
}

func (s searchSize) plan(ctx context.Context) (now reading, risks []result.Finding, err error) {
	x := s.target.Description.Index
	if x.StorageOptimized {
		return now, nil, errors.New("a storage-optimized endpoint has no target_qps; leave out --verify")
	}
	if now, err = s.read(ctx); err != nil {
		return now, nil, err
	}
	if now.Sizes[0].TargetQPS != x.TargetQPS {
		return now, nil, fmt.Errorf("%w; size it again", ErrChangedByOthers)
	}
	if x.TargetQPS == 0 {
		risks = append(risks, result.Warning.Findingf("no_target_to_restore",
			"Endpoint %s has no target_qps to go back to. Restoring sends -1, which Databricks no longer documents: "+
				"if that is refused, the new target stays and is billed.", s.name))
	}
	if x.Indexes > 1 {
		risks = append(risks, result.Warning.Findingf("resize_shared_endpoint",
			"The resize affects all %d indexes of endpoint %s.", x.Indexes, s.name))
	}
	return now, risks, nil
}

func (s searchSize) read(ctx context.Context) (reading, error) {
	described, err := s.target.get(ctx, searchPath(s.name))
	if err != nil {
		return reading{}, s.target.lookupFailed("search endpoint "+s.name, manageGrant(s.name), err)
	}
	// An answer with no target_qps can mean that it is back, so it must at least describe the endpoint.
	if described.Get("name").Str == "" {
		return reading{}, fmt.Errorf("the workspace's answer does not describe search endpoint %s", s.name)
	}
	e := searchEndpoint{described}
	sizes := result.Sizes{{Size: result.Size{TargetQPS: e.targetQPS()}}}
	return reading{Snapshot: result.Snapshot{ID: e.Get("id").Str, Sizes: sizes}, busy: e.scaling()}, nil
}

func (s searchSize) request(_ reading, to result.Sizes) (method, path string, body []byte) {
	body = fmt.Appendf(nil, `{"target_qps":%d}`, cmp.Or(to[0].TargetQPS, noTarget))
	return http.MethodPatch, searchPath(s.name), body
}
