package sizing

import "time"

// Traffic is what to expect when a run's traffic is played through the target.
type Traffic struct {
	Source  string    `json:"source"`
	Start   time.Time `json:"start"`
	Seconds int       `json:"seconds"`
	// Growth is already in the rates. The peak is the worst stretch, which starts at PeakAt.
	Growth  float64   `json:"growth"`
	MeanQPS float64   `json:"mean_qps"`
	PeakQPS float64   `json:"peak_qps"`
	PeakAt  time.Time `json:"peak_at"`

	// Autoscaling is nil for a target that has one size. Of several entities it is that of the slowest.
	Autoscaling *Autoscaling `json:"autoscaling,omitempty"`
	// Ranges are the recommended one and then its alternatives.
	Ranges []Range `json:"ranges,omitempty"`
	// Thresholds are the recommended range under an autoscaler that aims lower or higher.
	Thresholds []Range `json:"thresholds,omitempty"`
	// Timeline is the recommended range in equal stretches.
	Timeline  []Stretch  `json:"timeline,omitempty"`
	BreakEven *BreakEven `json:"break_even,omitempty"`
}

// Role is why a range is shown.
type Role string

// The roles.
const (
	RoleRecommended Role = "recommended"
	RoleNow         Role = "now"
	RoleFixed       Role = "fixed"
	RoleLower       Role = "lower_minimum"
	RoleZero        Role = "scale_to_zero"
)

// Range is a minimum and a maximum in the target's own unit, and what the traffic costs and meets with them.
type Range struct {
	Role      Role    `json:"role"`
	Min       int     `json:"min"`
	Max       int     `json:"max"`
	Threshold float64 `json:"threshold,omitempty"`
	MeanSize  float64 `json:"mean_size"`
	// DBUPerMonth is zero where the price is not known.
	DBUPerMonth float64 `json:"dbu_per_month,omitempty"`
	// Saving is the share of the recommended range's bill that this one saves. It is negative if it costs more.
	Saving float64 `json:"saving"`
	// BadMinutes are those of the traffic, and not of a month, that break an objective in five minutes that do.
	BadMinutes int     `json:"bad_minutes"`
	Worst      *Moment `json:"worst,omitempty"`
}

// Moment is the worst five minutes.
type Moment struct {
	// At is the minute in them with the most misses.
	At        time.Time `json:"at"`
	Objective string    `json:"objective"`
	// MissedShare is the share of requests that miss it, from 0 to 1. For an objective on a mean there is MeanMillis.
	MissedShare float64 `json:"missed_share,omitempty"`
	MeanMillis  float64 `json:"mean_ms,omitempty"`
}

// Stretch is a part of the traffic.
type Stretch struct {
	// Second is where it starts, from the start of the traffic.
	Second  int     `json:"second"`
	MeanQPS float64 `json:"mean_qps"`
	PeakQPS float64 `json:"peak_qps"`
	// CapacityQPS is what the recommended range can serve in the minute of the peak, and NowCapacityQPS the present.
	CapacityQPS    float64 `json:"capacity_qps"`
	NowCapacityQPS float64 `json:"now_capacity_qps,omitempty"`
	// Missed lists the roles with a bad minute in it. Of the lower minimums, it speaks of the highest.
	Missed []Role `json:"missed,omitempty"`
}

// BreakEven sets paying by the token against provisioned throughput.
type BreakEven struct {
	PerTokenDBU    float64 `json:"pay_per_token_dbu_per_month"`
	ProvisionedDBU float64 `json:"provisioned_dbu_per_month"`
	// MeanQPS is the mean rate at which paying by the token costs as much as that provisioned throughput.
	MeanQPS float64 `json:"mean_qps"`
	// Estimated is set where the provisioned side is arithmetic on tokens, as no such endpoint was tested.
	Estimated bool `json:"estimated,omitempty"`
}
