package opcore

import (
	"strconv"
	"strings"
)

const (
	// KeyAttr is the attribute that names a collective. Empty leaves it unnamed.
	KeyAttr = "key"
	// NameAttr is the attribute that names a variable. Empty leaves it unnamed.
	NameAttr = "name"
	// MaxNameBytes bounds the keys and names that users give.
	MaxNameBytes = 1024
	// ReservedPrefix begins the keys that users may not give.
	ReservedPrefix = "troupe."
	// SumLabel begins the label of the round that adds up a source's gradient.
	SumLabel = "the sum for "
)

const gradientPrefix = ReservedPrefix + "gradient"

// GradientSeries returns the name under which the backward passes of the tapes
// with one key are counted.
func GradientSeries(tapeKey string) string {
	if tapeKey == "" {
		return gradientPrefix
	}
	return gradientPrefix + " " + strings.ReplaceAll(strconv.Quote(tapeKey), "|", `\x7c`)
}

// OnTape returns what tells a label of a series from the same label of another.
func OnTape(series string) string {
	if key := strings.TrimPrefix(series, gradientPrefix); key != "" {
		return " on tape" + key
	}
	return ""
}

// GradientKey returns the key of a collective that a backward pass issues. The
// label says what it belongs to. The one round with no label is that in which
// the processes compare their passes, and only it advances the series.
func GradientKey(series, label string) string { return series + "|" + label }

// SplitGradientKey undoes GradientKey. It reports false for any other key.
func SplitGradientKey(key string) (series, label string, ok bool) {
	if !strings.HasPrefix(key, gradientPrefix) {
		return "", "", false
	}
	return strings.Cut(key, "|")
}
