package target

import "context"

// Changed reads the target again, and reports whether it has been or is being updated since it was resolved.
// It is false for a target that has no description to read.
func (t *Target) Changed(ctx context.Context) (bool, error) {
	switch was := t.Description; {
	case was.Endpoint != nil:
		now, err := t.readEndpoint(ctx, was.Name)
		return err == nil && (now.updating() || now.describe().ConfigVersion != was.Endpoint.ConfigVersion), err
	case was.Index != nil && was.Index.EndpointRead:
		described, err := t.get(ctx, searchPath(was.Index.Endpoint))
		now := searchEndpoint{described}
		return err == nil && (now.scaling() || now.targetQPS() != was.Index.TargetQPS), err
	}
	return false, nil
}
