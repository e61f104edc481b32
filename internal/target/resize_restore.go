package target

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/pkg/auth"
	"github.com/loadtest/loadtest/pkg/result"
)

// ResumeResize takes up the record in a run's folder, in order to restore. Of the spec it uses the sign-in, Wait and
// Logf. The record's workspace is only compared with the user's, so that no file decides where credentials go.
func ResumeResize(
	ctx context.Context, folder string, record *result.Resize, spec Spec, network Network, secrets *auth.Secrets,
) (*Resize, error) {
	t := &Target{spec: spec, network: network, secrets: secrets}
	if err := t.signIn(ctx, record.Search); err != nil {
		return nil, secrets.ScrubError(err)
	}
	host, id := t.Workspace.Host(), t.Workspace.ID()
	// One host can serve several workspaces.
	if !strings.EqualFold(host, record.Workspace) || id != "" && record.WorkspaceID != "" && id != record.WorkspaceID {
		return nil, fmt.Errorf("the run resized %s in %s, and you are signed in to %s; "+
			"name the run's workspace with --profile or DATABRICKS_HOST",
			record.Endpoint, workspaceName(record.Workspace, record.WorkspaceID), workspaceName(host, id))
	}
	r := newResize(t, record, spec.Wait)
	r.RecordIn(folder)
	return r, nil
}

func workspaceName(host, id string) string {
	if id == "" {
		return host
	}
	return fmt.Sprintf("%s (workspace %s)", host, id)
}

// Restore undoes our own sizes on the live configuration, and tries until the wait ends.
// If it returns nil, the record's state says how things were left.
func (r *Resize) Restore(ctx context.Context) error {
	if state := r.record.State; state != result.Outstanding && state != result.Kept {
		return nil
	}
	err := r.restore(ctx)
	if r.record.Search && r.record.Original.Sizes[0].TargetQPS == 0 && refused(err) {
		err = fmt.Errorf("it had no target_qps to go back to, and the new one could not be removed: %w", err)
	}
	return r.failed("restoring", err)
}

func (r *Resize) restore(ctx context.Context) error {
	tries, lastArrival := retries{wait: r.wait}, r.lastArrival()
	var accepted, conflicted bool
	for {
		before := r.record.Seen
		// An undo that turns up late does no harm. A resize does, so that is waited for.
		now, err := r.watch(ctx, !r.record.Writes[len(r.record.Writes)-1].Undo)
		if err != nil {
			return err
		}
		sizes, state := undo(r.record, now.Snapshot)
		if sizes.Equal(now.Sizes) {
			if time.Now().After(lastArrival) {
				r.record.State = state
				r.saveProgress()
				return nil
			}
			r.target.spec.Logf("Watching %s in case an unanswered resize arrives late.", r.record.Endpoint)
			if err := sleep(ctx, time.Until(lastArrival)); err != nil {
				return err
			}
			accepted = false
			continue
		}
		if conflicted && now.Version > before.Version {
			tries = retries{wait: r.wait} // it was someone else's turn, which is no failure
		}
		if accepted {
			err = now.updateFailed()
		} else {
			err = r.send(ctx, now, sizes, true)
		}
		if accepted, conflicted = err == nil, isConflict(err); !accepted {
			if err := tries.again(ctx, err); err != nil {
				return err
			}
		}
	}
}

// lastArrival is the latest that a resize can arrive which got no answer and was repeated.
func (r *Resize) lastArrival() (last time.Time) {
	for _, w := range r.record.Writes {
		if w.Outcome == result.WriteRepeated && !w.Undo {
			last = time.Now().Add(longestLag - max(time.Since(w.Time), 0))
		}
	}
	return last
}

// undo gives the live sizes with ours put back, and the state in which that leaves the resize.
func undo(record *result.Resize, live result.Snapshot) (result.Sizes, result.ResizeState) {
	if live.ID != record.Original.ID {
		return live.Sizes, result.Superseded
	}
	sizes, state := slices.Clone(live.Sizes), result.Restored
	for i, entity := range live.Sizes {
		var back bool
		if sizes[i].Size, back = undoEntity(record, entity, live.Sizes); !back {
			state = result.Superseded
		}
	}
	return sizes, state
}

// undoEntity gives the size that an entity should be left with. It is not back if someone else has set its size,
// or if it has ours and there is no telling what it had before.
func undoEntity(record *result.Resize, entity result.EntitySize, live result.Sizes) (size result.Size, back bool) {
	original, tried := record.Original.Sizes, record.Tried()
	hasTriedSizeOf := func(was result.EntitySize) bool {
		return slices.ContainsFunc(tried, func(sizes result.Sizes) bool {
			size, _ := sizes.Of(was.Name)
			return sameBounds(size, entity.Size)
		})
	}
	resized := func(was result.EntitySize) bool {
		return slices.ContainsFunc(tried, func(sizes result.Sizes) bool {
			size, _ := sizes.Of(was.Name)
			return size != was.Size
		})
	}
	// A resize only ever turns scale to zero off, so where it is on, that is someone's choice.
	putBack := func(was result.EntitySize) result.Size {
		was.ScaleToZero = was.ScaleToZero || entity.ScaleToZero
		return was.Size
	}
	isBack := func(was result.EntitySize) bool { return putBack(was) == entity.Size }

	earlier := predecessors(entity, original, live)
	if len(earlier) == 0 { // it was added, perhaps as a copy of one that has our size
		copied := slices.ContainsFunc(where(original, resized), hasTriedSizeOf)
		return entity.Size, !copied || slices.ContainsFunc(original, isBack)
	}
	sources := where(earlier, hasTriedSizeOf)
	if same := where(sources, func(was result.EntitySize) bool { return was.Model == entity.Model }); len(same) > 0 {
		sources = same
	}
	switch {
	case !slices.ContainsFunc(earlier, resized):
		return entity.Size, true
	case len(sources) == 0:
		return entity.Size, slices.ContainsFunc(earlier, isBack)
	case slices.ContainsFunc(sources, func(was result.EntitySize) bool { return was.Size != sources[0].Size }):
		return entity.Size, false
	case !resized(sources[0]):
		return entity.Size, true
	}
	return putBack(sources[0]), true
}

// predecessors are the original entities that a live one may be. A deploy often renames an entity and
// keeps its size, so one with a new name may be any that has gone.
func predecessors(entity result.EntitySize, original, live result.Sizes) result.Sizes {
	if same := where(original, func(was result.EntitySize) bool { return was.Name == entity.Name }); len(same) > 0 {
		return same
	}
	return where(original, func(was result.EntitySize) bool {
		_, stays := live.Of(was.Name)
		return !stays
	})
}

// sameBounds takes a minimum and a maximum as one setting: whoever changes either has chosen the pair.
func sameBounds(a, b result.Size) bool {
	a.ScaleToZero = b.ScaleToZero
	return a == b
}

func where(sizes result.Sizes, holds func(result.EntitySize) bool) result.Sizes {
	return slices.DeleteFunc(slices.Clone(sizes), func(n result.EntitySize) bool { return !holds(n) })
}
