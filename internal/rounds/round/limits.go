package round

// MaxPending is how many calls may wait at once in a group.
const MaxPending = 1 << 16

// Limits bound what a machine keeps for ranks that are slow. Tests make them small.
type Limits struct {
	// Scopes is how many Runs and Opens may be in progress. An Open counts until its opener leaves.
	Scopes int
	// Abandoned is how many scopes of one opener are kept after that, for each rank that
	// has not left them. Past it, that rank is put out of the oldest.
	Abandoned int
	// Unattended is how many rounds a scope keeps for ranks that never came to them.
	// Past it, those ranks are out of step.
	Unattended int
	// Remembered is how many of those rounds may have one key. Older ones are only counted.
	Remembered int
}

// LimitsFor returns the limits of a group that allows so many scopes. All the calls
// that it admits may fail at once, and leave nobody out of step.
func LimitsFor(scopes int) Limits {
	return Limits{Scopes: scopes, Abandoned: max(scopes, 4096), Unattended: MaxPending, Remembered: 1024}
}
