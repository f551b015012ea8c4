package main

import (
	"image/color"
	"math"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const chartPath = "docs/performance.svg"

// writeChart draws the 2-rank times: ours solid, and the peer's dashed in the same colour.
func writeChart(best results) error {
	p := plot.New()
	p.Title.Text, p.Y.Label.Text = "All-reduce of float32, 2 ranks (lower is better)", "µs per call"
	p.X.Scale, p.Y.Scale = plot.LogScale{}, plot.LogScale{}
	p.Legend.Top, p.Legend.Left = true, true
	var xTicks, yTicks plot.ConstantTicks
	for _, size := range sizes {
		xTicks = append(xTicks, plot.Tick{Value: float64(size), Label: sizeName(size)})
	}
	for power := -1; power <= 5; power++ {
		yTicks = append(yTicks, plot.Tick{Value: math.Pow10(power), Label: figure(math.Pow10(power))})
	}
	p.X.Tick.Marker, p.Y.Tick.Marker = xTicks, yTicks
	p.Add(plotter.NewGrid())

	blue, orange, green := color.RGBA{0, 114, 178, 255}, color.RGBA{213, 94, 0, 255}, color.RGBA{0, 158, 115, 255}
	purple := color.RGBA{204, 121, 167, 255}
	colours := map[string]color.Color{overShm: blue, mpiShared: blue, inProcess: purple, overTCP: orange, mpiTCP: orange, overTLS: green, gloo: color.Gray{90}}
	for _, who := range []string{gloo, overTLS, mpiTCP, overTCP, mpiShared, overShm, inProcess} {
		times := best[series{who, "allreduce", 2}]
		if times == nil {
			continue
		}
		var points plotter.XYs
		for _, size := range sizes {
			points = append(points, plotter.XY{X: float64(size), Y: times[size]})
		}
		line, dots, err := plotter.NewLinePoints(points)
		if err != nil {
			return err
		}
		line.Color, line.Width, dots.Color, dots.Shape = colours[who], vg.Points(1.5), colours[who], draw.CircleGlyph{}
		if !strings.HasPrefix(who, "Troupe") {
			line.Dashes = []vg.Length{vg.Points(5), vg.Points(3)}
		}
		p.Add(line, dots)
		p.Legend.Add(who, line)
	}
	p.X.Max *= 2 // room for the last label
	return p.Save(20*vg.Centimeter, 13*vg.Centimeter, chartPath)
}
