package main

import "github.com/troupe-engine/troupe/actors"

// A Line is the model, or a gradient of it.
type Line struct{ Slope, Intercept float64 }

// A Server holds the model. Its methods run one at a time, so it needs no lock.
type Server struct {
	model Line
	rate  float64
	steps int
}

// NewServer takes the learning rate.
func NewServer(_ *actors.Context, rate float64) (*Server, error) { return &Server{rate: rate}, nil }

// Pull returns the model.
func (s *Server) Pull(*actors.Context, struct{}) (Line, error) { return s.model, nil }

// An Update is the gradient of one step.
type Update struct {
	Step     int
	Gradient Line
}

// Push applies an update. A step that failed is made again, so it ignores one that it has had.
func (s *Server) Push(_ *actors.Context, u Update) (struct{}, error) {
	if u.Step == s.steps {
		s.model.Slope -= s.rate * u.Gradient.Slope
		s.model.Intercept -= s.rate * u.Gradient.Intercept
		s.steps++
	}
	return struct{}{}, nil
}
