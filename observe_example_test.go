package troupe_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

func ExampleEngine_DebugHandler() {
	eng, err := troupe.New(troupe.WithFlightRecorder(1024))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	group, err := eng.NewGroup(3)
	if err != nil {
		log.Fatal(err)
	}
	collectives.Start(context.Background(), group.Rank(1), func(ctx context.Context, r *collectives.Rank) error {
		return collectives.Barrier(ctx, r, collectives.Key("epoch"))
	})

	// A service would mount it: mux.Handle("/debug/troupe", eng.DebugHandler())
	response := httptest.NewRecorder()
	eng.DebugHandler().ServeHTTP(response, httptest.NewRequest("GET", "/debug/troupe?format=json", nil))
	var report struct {
		OpenRounds []struct {
			Collective, Key string
			Missing         []int `json:"missing_ranks"`
		} `json:"open_rounds"`
	}
	if err := json.NewDecoder(response.Body).Decode(&report); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", report.OpenRounds)
	// Output: [{Collective:barrier Key:epoch Missing:[0 2]}]
}
