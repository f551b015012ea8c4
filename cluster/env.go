package cluster

import (
	"fmt"
	"os"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/launchenv"
)

// ErrNotLaunched is an invalid argument: [FromEnv] found no sign of a job, so a
// program may go on alone.
var ErrNotLaunched = errs.Invalid("the process was not started by troupe run, torchrun, mpirun, srun or a Kubernetes indexed Job")

// FromEnv reads a Config from TROUPE_RANK, TROUPE_SIZE, TROUPE_ADDR, either TROUPE_SECRET
// or TROUPE_SECRET_FILE, TROUPE_LISTEN, TROUPE_ADVERTISE, TROUPE_PLAINTEXT=1 and
// TROUPE_TRANSPORT=tcp. An empty variable counts as not set. Only the rank and the size
// are required: the program may yet give a Keeper or certificates, so it is [Join] that
// asks for a missing address or secret.
//
// Without TROUPE_RANK, the rank and size come from the launcher that started the process,
// such as torchrun, mpirun or srun, or from RANK and WORLD_SIZE. Without TROUPE_ADDR, the
// address is MASTER_ADDR and MASTER_PORT, or under torchrun the port after that.
//
// The error is an invalid argument that names every variable that is missing or
// wrong. It quotes no text from them, which could be a misplaced secret. It
// matches [ErrNotLaunched] only if there is no sign of a job, so that half a job's
// settings do not pass for none.
func FromEnv() (Config, error) { return fromEnv(os.Getenv) }

func fromEnv(lookup func(string) string) (Config, error) {
	env := &launchenv.Reader{Lookup: lookup}
	place, launched := env.Place()
	s := env.Settings()
	switch faults := env.Faults(); {
	case faults == "":
		return Config{
			Rank: place.Rank, Size: place.Size, Addr: place.Addr, severalHosts: place.SeveralHosts,
			Secret: s.Secret, SecretFile: s.SecretFile, Plaintext: s.Plaintext, Transport: Transport(s.Transport),
			Listen: s.Listen, Advertise: env.Get("TROUPE_ADVERTISE"),
		}, nil
	case !launched:
		return Config{}, fmt.Errorf("%w: %s", ErrNotLaunched, faults)
	case place.Launcher != "":
		return Config{}, errs.Invalid("under %s: %s", place.Launcher, faults)
	case env.Get("TROUPE_RANK") == "":
		return Config{}, errs.Invalid("%v: %s", ErrNotLaunched, faults)
	default:
		return Config{}, errs.Invalid("%s", faults)
	}
}
