package target

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

// The ways in which a resize ends without its size.
var (
	ErrChangedByOthers = errors.New("someone else has changed it meanwhile")
	ErrUpdateFailed    = errors.New("the update failed, and the configuration before it still serves")

	errNoSize = errors.New("the recommendation holds no size for it")
)

// reading is an endpoint as one call described it.
type reading struct {
	result.Snapshot
	busy bool
	// failure says why the last update came to nothing.
	failure string
	// config is what an update would send back. It can hold secrets, so it is never saved.
	config []byte
	// variables are the values of its environment variables, which a server's words must not show.
	variables []byte
	// unwritable says why no update may be built on this reading.
	unwritable error
}

// sameConfig reports whether nobody has changed the endpoint between two readings.
func (a reading) sameConfig(b reading) bool {
	return a.ID == b.ID && a.Sizes.Equal(b.Sizes) && (a.Version == b.Version || bytes.Equal(a.config, b.config))
}

// resizable is the part of a resize that differs between a serving endpoint and a search endpoint.
type resizable interface {
	read(context.Context) (reading, error)
	// request changes the sizes, and keeps all else as it is in the live reading.
	request(live reading, to result.Sizes) (method, path string, body []byte)
}

// Resize changes an endpoint's size and puts it back. Every write is recorded before it is sent, and is built on the
// live configuration, so another process can finish from the record alone. It is not safe for concurrent use.
type Resize struct {
	target   *Target
	endpoint resizable
	record   *result.Resize
	folder   string
	// wait is how long to go on trying when calls fail.
	wait time.Duration
	// own is the last reading that was the original or our own doing.
	own reading
}

func newResize(t *Target, record *result.Resize, wait time.Duration) *Resize {
	r := &Resize{target: t, record: record, wait: wait}
	r.endpoint = servingSize{t, record.Endpoint}
	if record.Search {
		r.endpoint = searchSize{t, record.Endpoint}
	}
	return r
}

// PlanResize checks that the target can be resized, and finds what may not be undone. It changes nothing.
func (t *Target) PlanResize(ctx context.Context, wait time.Duration) (*Resize, error) {
	record := &result.Resize{Format: result.Format, Endpoint: t.Description.Name, Profile: t.spec.Profile}
	if x := t.Description.Index; x != nil {
		record.Endpoint, record.Search = x.Endpoint, true
	}
	r := newResize(t, record, wait)
	var err error
	switch t.Description.Kind {
	case result.CustomModel, result.Features, result.Provisioned:
		r.own, record.Risks, err = servingSize{t, record.Endpoint}.plan(ctx)
	case result.SearchIndex:
		r.own, record.Risks, err = searchSize{t, record.Endpoint}.plan(ctx)
	default:
		err = errors.New("it has no size to set; leave out --verify")
	}
	if err == nil && r.own.busy {
		err = errors.New("a change is in progress; try again when it has finished")
	}
	if err != nil {
		return nil, r.failed("cannot resize", err)
	}
	record.Workspace, record.WorkspaceID = t.Workspace.Host(), t.Workspace.ID()
	record.Original, record.Seen = r.own.Snapshot, r.own.Snapshot
	return r, nil
}

// Record is what has been done so far. Its State is empty until the first write.
func (r *Resize) Record() *result.Resize { return r.record }

// RecordIn names the run's folder. Call it before Apply.
func (r *Resize) RecordIn(folder string) { r.folder = folder }

// Apply gives the endpoint the recommended size, and waits until it has it.
// It stops at a change by someone else, after which the recommendation may not hold.
func (r *Resize) Apply(ctx context.Context, to *sizing.Recommendation) error {
	sizes, err := recommended(r.record.Original.Sizes, to)
	if err == nil {
		err = r.unchanged(ctx)
	}
	if err == nil && !sizes.Equal(r.own.Sizes) {
		err = r.apply(ctx, sizes)
	}
	return r.failed("resizing", err)
}

// Unchanged fails if someone else has changed the endpoint since it was planned or last resized.
func (r *Resize) Unchanged(ctx context.Context) error { return r.failed("checking", r.unchanged(ctx)) }

// Keep records that the present size is meant to stay.
func (r *Resize) Keep() error {
	r.record.State = result.Kept
	err := r.record.Save(r.folder)
	if err != nil {
		r.record.State = result.Outstanding
	}
	return err
}

func (r *Resize) unchanged(ctx context.Context) error {
	now, err := r.watch(ctx, true)
	switch {
	case err != nil:
		return err
	case !now.sameConfig(r.own):
		return ErrChangedByOthers
	}
	r.own = now
	return nil
}

func (r *Resize) apply(ctx context.Context, sizes result.Sizes) error {
	var tries retries
	for {
		sendErr := r.send(ctx, r.own, sizes, false)
		if refused(sendErr) {
			return sendErr
		}
		// Sending the same sizes again does no harm, so only the last try needs the full watch.
		last := sendErr == nil || tries.again(ctx, sendErr) != nil
		now, err := r.watch(ctx, last)
		switch {
		case err != nil:
			return err
		case r.onlyResized(now, sizes):
			r.own = now
			return nil
		case !now.sameConfig(r.own):
			return ErrChangedByOthers
		case last:
			return cmp.Or(sendErr, now.updateFailed())
		}
	}
}

// onlyResized allows for a workspace that spells what it was sent in its own way: the
// sizes must be ours, and either no other version came between or nothing else differs.
func (r *Resize) onlyResized(now reading, sizes result.Sizes) bool {
	_, _, sent := r.endpoint.request(r.own, sizes)
	_, _, got := r.endpoint.request(now, sizes)
	return now.ID == r.own.ID && now.Sizes.Equal(sizes) && (now.Version == r.own.Version+1 || bytes.Equal(sent, got))
}

func (a reading) updateFailed() error {
	return fmt.Errorf("%w: %s", ErrUpdateFailed, cmp.Or(a.failure, "the workspace accepted it, and shows the old size"))
}

// recommended gives every entity its recommended size, or its original one where none is recommended.
func recommended(original result.Sizes, to *sizing.Recommendation) (result.Sizes, error) {
	if to == nil {
		return nil, errNoSize
	}
	parts := to.Entities
	if len(parts) == 0 && len(original) == 1 {
		parts = []sizing.EntitySize{{
			Name: original[0].Name, MinConcurrency: to.MinConcurrency, MaxConcurrency: to.MaxConcurrency,
			MinThroughput: to.MinThroughput, MaxThroughput: to.MaxThroughput, ModelUnits: to.ModelUnits,
		}}
	}
	sizes, err := slices.Clone(original), errNoSize
	for _, part := range parts {
		size := result.Size{TargetQPS: to.TargetQPS}
		switch {
		case part.ModelUnits > 0:
			size.ModelUnits = part.ModelUnits
		case part.MaxThroughput > 0:
			size.MinThroughput, size.MaxThroughput = part.MinThroughput, part.MaxThroughput
		case part.MaxConcurrency > 0:
			size.MinConcurrency, size.MaxConcurrency = part.MinConcurrency, part.MaxConcurrency
		}
		i := slices.IndexFunc(sizes, func(n result.EntitySize) bool { return n.Name == part.Name })
		if i >= 0 && size != (result.Size{}) {
			sizes[i].Size, err = size, nil
		}
	}
	return sizes, err
}

// send records a write and makes it.
func (r *Resize) send(ctx context.Context, live reading, sizes result.Sizes, undo bool) error {
	if err := cmp.Or(context.Cause(ctx), live.unwritable); err != nil {
		return unsent{err}
	}
	before := *r.record
	r.record.State = result.Outstanding
	r.record.Writes = append(r.record.Writes,
		result.Write{Time: time.Now().UTC(), Sizes: sizes, Undo: undo, Outcome: result.WriteUnconfirmed})
	// A full disk must stop a resize, and never its undoing.
	if err := r.record.Save(r.folder); err != nil && !undo {
		*r.record = before
		return unsent{err}
	}
	method, path, body := r.endpoint.request(live, sizes)
	// An interrupt does not cut the call off, since its answer says most about what there is to undo.
	_, err := r.target.Workspace.Call(context.WithoutCancel(ctx), method, path, body)
	write := &r.record.Writes[len(r.record.Writes)-1]
	write.Time = time.Now().UTC()
	if err == nil {
		write.Outcome = result.WriteAccepted
		for i, w := range r.record.Writes {
			if w.Outcome == result.WriteUnconfirmed {
				r.record.Writes[i].Outcome = result.WriteRepeated
			}
		}
	} else if refused(err) {
		write.Outcome = result.WriteNotSeen
	}
	r.saveProgress()
	return r.explainWrite(err, live)
}

// explainWrite keeps what may be saved of a refusal, which can echo the configuration that was sent.
func (r *Resize) explainWrite(err error, live reading) error {
	status := statusOf(err)
	if status == 0 {
		return err
	}
	quoted := fmt.Errorf("HTTP %d: %w", status, r.target.secrets.QuoteError(err, live.variables))
	if status == http.StatusForbidden {
		return fmt.Errorf("%w\n%s", quoted, accessAdvice(err.Error(), manageGrant(r.record.Endpoint)))
	}
	return quoted
}

// saveProgress may fail unseen: the record before it already names every size that there can be to undo.
func (r *Resize) saveProgress() {
	if len(r.record.Writes) > 0 {
		_ = r.record.Save(r.folder)
	}
}

func manageGrant(name string) string { return "Can Manage on endpoint " + name }

func (r *Resize) failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return r.target.secrets.ScrubError(fmt.Errorf("%s %s: %w", doing, r.record.Endpoint, err))
}
