package main

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
)

// health serves /healthz: 200 while the process can do its work, and otherwise 503 with the reason.
type health struct{ check atomic.Pointer[func() error] }

func (h *health) set(check func() error) { h.check.Store(&check) }

func (h *health) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	err := errors.New("the process is starting")
	if check := h.check.Load(); check != nil {
		err = (*check)()
	}
	if err != nil {
		shed(w, http.StatusServiceUnavailable, err)
		return
	}
	fmt.Fprintln(w, "ok")
}
