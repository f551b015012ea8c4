package troupe

import (
	"log/slog"

	"github.com/troupe-engine/troupe/internal/deviceapi"
	"github.com/troupe-engine/troupe/internal/engineapi"
	"github.com/troupe-engine/troupe/internal/roundapi"
	"github.com/troupe-engine/troupe/internal/streamapi"
)

func init() {
	engineapi.Of = func(engine any) (engineapi.Engine, error) {
		e, _ := engine.(*Engine)
		if err := e.check(); err != nil {
			return nil, err
		}
		return (*inside)(e), nil
	}
}

// inside is the engineapi.Engine.
type inside Engine

func (e *inside) Rounds() roundapi.Config                { return e.rounds }
func (e *inside) Logger() *slog.Logger                   { return e.logger }
func (e *inside) Devices() deviceapi.Set                 { return e.devices }
func (e *inside) Scheduler() streamapi.Scheduler         { return e.scheduler }
func (e *inside) OnClose(f func() error) (func(), error) { return e.closers.add(f) }
