package graph

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// maxPlans is for how many placements a function stays compiled.
const maxPlans = 64

// A cache holds what has been compiled of one function. Each entry is worked
// out once, outside the lock, by the first who needs it.
type cache struct {
	mu        sync.Mutex
	optimized map[string]func() (*Function, error) // by device type
	plans     []*cachedPlan                        // the last used comes first
}

type cachedPlan struct {
	situation
	inputs []site
	plan   func() (*dispatch.Plan, error)
}

// A situation and the sites of the inputs decide where every node runs.
type situation struct {
	home         dispatch.Device
	named, bound bool
}

// A site is where a value lies.
type site struct {
	holder dispatch.Device
	varies opcore.Varies
	// variable is set only where it decides which rounds of a gradient meet.
	variable *opcore.Identity
}

func siteOf(h ops.Handle) site {
	n, output := opcore.Handle(h).Node()
	return site{holder: n.(dispatch.Result).Holder(output), varies: opcore.Handle(h).Varies()}
}

func (c *callee) Plan(r dispatch.DryRun, call ops.Call) (*dispatch.Plan, error) {
	home, named, err := r.Home(call)
	if err != nil {
		return nil, err
	}
	var naming []bool
	if r.Bound() {
		naming = c.naming
	}
	entry := c.cache.find(situation{home, named, r.Bound()}, naming, call, func(call ops.Call) (*dispatch.Plan, error) {
		f, err := (*Function)(c).optimizedFor(typeOf(home))
		if err == nil {
			f, err = f.settled(r, call)
		}
		if err != nil {
			return nil, err
		}
		return f.plan(r, call, home)
	})
	plan, err := entry.plan()
	if err != nil {
		c.cache.forget(entry) // a device that is missing may be added
		return nil, fmt.Errorf("function %q: %w", c.name, err)
	}
	return plan, nil
}

func (c *cache) find(s situation, naming []bool, call ops.Call, compile func(ops.Call) (*dispatch.Plan, error)) *cachedPlan {
	input := func(i int) site {
		at := siteOf(call.Inputs[i])
		if naming != nil && naming[i] {
			at.variable = opcore.Handle(call.Inputs[i]).Origin().Variable
		}
		return at
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, entry := range c.plans {
		same := entry.situation == s
		for j := 0; same && j < len(entry.inputs); j++ {
			same = entry.inputs[j] == input(j)
		}
		if same {
			copy(c.plans[1:], c.plans[:i])
			c.plans[0] = entry
			return entry
		}
	}
	entry := &cachedPlan{
		situation: s,
		inputs:    collect(len(call.Inputs), input),
		plan:      sync.OnceValues(func() (*dispatch.Plan, error) { return compile(call) }),
	}
	c.plans = slices.Insert(c.plans[:min(len(c.plans), maxPlans-1)], 0, entry)
	return entry
}

func (c *cache) forget(entry *cachedPlan) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.plans = slices.DeleteFunc(c.plans, func(other *cachedPlan) bool { return other == entry })
}

func (f *Function) optimizedFor(deviceType string) (*Function, error) {
	c := f.cache
	c.mu.Lock()
	optimize := c.optimized[deviceType]
	if optimize == nil {
		if c.optimized == nil {
			c.optimized = map[string]func() (*Function, error){}
		}
		optimize = sync.OnceValues(func() (*Function, error) { return f.optimize(deviceType) })
		c.optimized[deviceType] = optimize
	}
	c.mu.Unlock()
	return optimize()
}

func typeOf(d dispatch.Device) string {
	if host, ok := d.(dispatch.Host); ok {
		return host.ReplicaType()
	}
	_, short, _ := strings.Cut(d.Name(), "/device:")
	deviceType, _, _ := strings.Cut(short, ":")
	return deviceType
}
