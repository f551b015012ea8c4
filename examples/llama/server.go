package main

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// mostConnections bounds the bodies in memory. It is above mostOpen+mostWaiting, so a busy server can say so.
	mostConnections = 512
	mostBodyBytes   = 4 << 20
	// Larger bodies are decoded one at a time, since tokenizing one takes up to 70 times its size.
	smallBodyBytes = 64 << 10
	// patience is how long a client has to send its request, and to take each part of the answer.
	patience = 30 * time.Second
	// keyVariable, if set, holds the API key that every request must bear.
	keyVariable = "LLAMA_API_KEY"
)

// serve answers requests until ctx ends. Those that are open then get an error.
func (f *front) serve(ctx context.Context) error {
	address := f.listen
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	if strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	f.reading = make(chan struct{}, 1)
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/completions", f.complete)
	routes.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, object{"object": "list", "data": []object{{"id": f.name(), "object": "model", "created": 0, "owned_by": "local"}}})
	})
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, http.StatusNotFound, fmt.Errorf("%.20s %.200s is not served: only POST /v1/completions and GET /v1/models are", r.Method, r.URL.Path))
	})
	server := &http.Server{
		Handler:     withKey(os.Getenv(keyVariable), routes),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ReadTimeout: patience,
	}
	fmt.Fprintf(f.out, "listening on http://%s\n", listener.Addr())
	served := make(chan error, 1)
	go func() { served <- server.Serve(netutil.LimitListener(listener, mostConnections)) }()
	select {
	case err = <-served:
	case <-ctx.Done():
		last, cancel := context.WithTimeout(context.Background(), grace/2)
		defer cancel()
		_ = server.Shutdown(last) // Close ends those that take longer
		<-served
	}
	return errors.Join(err, server.Close())
}

// name is the model's, which is its folder's.
func (f *front) name() string {
	path, _ := filepath.Abs(f.model)
	return filepath.Base(path)
}

func withKey(key string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if key != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+key)) != 1 {
			refuse(w, http.StatusUnauthorized, errors.New("the API key is missing or wrong"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

type object = map[string]any

func reply(w http.ResponseWriter, status int, body any) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

func refuse(w http.ResponseWriter, status int, err error) { reply(w, status, failure(status, err)) }

func failure(status int, err error) object {
	kind := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return object{"error": object{"message": err.Error(), "type": kind, "param": nil, "code": nil}}
}

// sendEvent writes one server-sent event, of JSON or else of a string as it is.
func sendEvent(w http.ResponseWriter, data any) error {
	text, ok := data.(string)
	if !ok {
		encoded, err := json.Marshal(data)
		if err != nil {
			return err
		}
		text = string(encoded)
	}
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(patience))
	if _, err := fmt.Fprintf(w, "data: %s\n\n", text); err != nil {
		return err
	}
	return control.Flush()
}
