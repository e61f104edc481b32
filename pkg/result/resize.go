package result

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const resizeFile = "resize.json"

// Resize is the record of what a verification did to an endpoint's size, and all that is needed to undo it.
// It has room for names and sizes only, since the rest of a configuration can hold secrets.
type Resize struct {
	Format int         `json:"format"`
	State  ResizeState `json:"state"`

	Workspace   string `json:"workspace"`
	WorkspaceID string `json:"workspace_id,omitempty"`
	Profile     string `json:"profile,omitempty"`
	// Endpoint names a serving endpoint, or a search endpoint if Search is set.
	Endpoint string `json:"endpoint"`
	Search   bool   `json:"search,omitempty"`
	// Risks are what restoring may not undo.
	Risks []Finding `json:"risks,omitempty"`

	// Original is the endpoint before any write, and Seen as it last was with no update in progress.
	Original Snapshot `json:"original"`
	Seen     Snapshot `json:"seen"`
	Writes   []Write  `json:"writes"`
}

// ResizeState says whether anything is left to undo.
type ResizeState string

// The states. The last two are final, so that a size which is set on purpose afterwards is never undone.
const (
	Outstanding ResizeState = "outstanding"
	Kept        ResizeState = "kept"
	Restored    ResizeState = "restored"
	Superseded  ResizeState = "superseded" // someone else has set a size
)

// Snapshot is an endpoint's size at one moment.
type Snapshot struct {
	// ID tells an endpoint from a later one of the same name.
	ID string `json:"id,omitempty"`
	// Version is zero for a search endpoint, which has none.
	Version int64 `json:"config_version,omitempty"`
	Sizes   Sizes `json:"sizes"`
	// FailedUpdate tells one failed update from the next. It is empty if the last one did not fail.
	FailedUpdate string `json:"failed_update,omitempty"`
}

// Equal reports whether nothing happened between two snapshots.
func (s Snapshot) Equal(other Snapshot) bool {
	return s.ID == other.ID && s.Version == other.Version && s.FailedUpdate == other.FailedUpdate &&
		s.Sizes.Equal(other.Sizes)
}

// Write is one request to change the size. It is saved before it is sent.
type Write struct {
	Time  time.Time `json:"time"`
	Sizes Sizes     `json:"sizes"`
	// Undo is set for a write that puts a size back.
	Undo    bool         `json:"undo,omitempty"`
	Outcome WriteOutcome `json:"outcome"`
}

// WriteOutcome is what is known of a write.
type WriteOutcome string

// The outcomes.
const (
	WriteUnconfirmed WriteOutcome = "unconfirmed"
	WriteAccepted    WriteOutcome = "accepted"
	WriteRepeated    WriteOutcome = "repeated" // it was unconfirmed, and a repeat of it was accepted
	WriteApplied     WriteOutcome = "applied"
	WriteNotSeen     WriteOutcome = "not_seen" // it was refused, failed or was overtaken
)

// Open reports whether the write's effect is still awaited.
func (w Write) Open() bool { return w.Outcome == WriteUnconfirmed || w.Outcome == WriteAccepted }

// Sizes has the size of each served entity. A search endpoint has one size, with no name.
type Sizes []EntitySize

// EntitySize is a served entity and its size.
type EntitySize struct {
	Name  string `json:"name,omitempty"`
	Model string `json:"entity_name,omitempty"`
	Size
}

// Size is the fields that a resize sets. Those that do not apply are zero.
type Size struct {
	WorkloadSize   string `json:"workload_size,omitempty"`
	MinConcurrency int    `json:"min_provisioned_concurrency,omitempty"`
	MaxConcurrency int    `json:"max_provisioned_concurrency,omitempty"`
	MinThroughput  int    `json:"min_provisioned_throughput,omitempty"`
	MaxThroughput  int    `json:"max_provisioned_throughput,omitempty"`
	ModelUnits     int    `json:"provisioned_model_units,omitempty"`
	TargetQPS      int    `json:"target_qps,omitempty"`
	ScaleToZero    bool   `json:"scale_to_zero_enabled,omitempty"`
}

// Size picks out the fields that set the entity's size.
func (n Entity) Size() EntitySize {
	size := Size{ScaleToZero: n.ScaleToZero}
	switch {
	case n.ModelUnits > 0:
		size = Size{ModelUnits: n.ModelUnits}
	case n.MaxThroughput > 0:
		size.MinThroughput, size.MaxThroughput = n.MinThroughput, n.MaxThroughput
	case n.WorkloadSize != "":
		size.WorkloadSize = n.WorkloadSize
	default:
		size.MinConcurrency, size.MaxConcurrency = n.MinConcurrency, n.MaxConcurrency
	}
	return EntitySize{Name: n.Name, Model: n.Model, Size: size}
}

// Of finds the size of the entity with a name.
func (s Sizes) Of(name string) (size Size, found bool) {
	if i := slices.IndexFunc(s, func(n EntitySize) bool { return n.Name == name }); i >= 0 {
		return s[i].Size, true
	}
	return Size{}, false
}

// Equal reports whether the same entities have the same sizes, in any order.
func (s Sizes) Equal(other Sizes) bool {
	return len(s) == len(other) && !slices.ContainsFunc(s, func(n EntitySize) bool {
		size, found := other.Of(n.Name)
		return !found || size != n.Size
	})
}

func (s Sizes) String() string {
	if len(s) == 1 && s[0] == (EntitySize{}) {
		return "no target_qps"
	}
	if len(s) == 1 {
		return s[0].String()
	}
	var each []string
	for _, n := range s {
		each = append(each, fmt.Sprintf("%s (%v)", n.Name, n.Size))
	}
	return strings.Join(each, " and ")
}

func (s Size) String() string {
	text := "no set size"
	switch {
	case s.TargetQPS > 0:
		text = fmt.Sprint("target_qps ", s.TargetQPS)
	case s.ModelUnits > 0:
		text = fmt.Sprint(s.ModelUnits, " model units")
	case s.MaxThroughput > 0:
		text = fmt.Sprintf("min %d, max %d tokens/s", s.MinThroughput, s.MaxThroughput)
	case s.MaxConcurrency > 0:
		text = fmt.Sprintf("min %d, max %d", s.MinConcurrency, s.MaxConcurrency)
	case s.WorkloadSize != "":
		text = "workload size " + s.WorkloadSize
	}
	if s.ScaleToZero {
		text += " with scale to zero"
	}
	return text
}

// Tried gives the sizes of our own that the endpoint may still have, the latest first:
// those of the last resize that was seen to apply, of any after it, and of any that may arrive late.
func (r *Resize) Tried() (tried []Sizes) {
	overwritten := false
	for _, w := range slices.Backward(r.Writes) {
		if !w.Undo && (!overwritten || w.Outcome == WriteRepeated) {
			tried, overwritten = append(tried, w.Sizes), overwritten || w.Outcome == WriteApplied
		}
	}
	return tried
}

// Save replaces the record in a run's folder, whole or not at all.
func (r *Resize) Save(dir string) error {
	return (&Folder{dir: dir}).WriteFile(resizeFile, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	})
}

// OpenResize reads the record in a run's folder. Where there is none, the error wraps fs.ErrNotExist.
func OpenResize(dir string) (*Resize, error) {
	path := filepath.Join(dir, resizeFile)
	data, err := readUpTo(path, mostJSONBytes)
	if err != nil {
		return nil, err
	}
	var r Resize
	switch err = parseJSON(data, &r); {
	case r.Format > Format:
		return nil, fmt.Errorf("%s has format %d, and this loadtest reads up to format %d: upgrade loadtest",
			path, r.Format, Format)
	case err == nil && !r.whole():
		err = errors.New("it lacks the endpoint, its state or its sizes")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): copy the folder again, or check the endpoint's size yourself",
			path, err)
	}
	return &r, nil
}

func (r *Resize) whole() bool {
	return r.Format >= 1 && r.Workspace != "" && r.Endpoint != "" && len(r.Original.Sizes) > 0 && len(r.Tried()) > 0 &&
		slices.Contains([]ResizeState{Outstanding, Kept, Restored, Superseded}, r.State)
}
