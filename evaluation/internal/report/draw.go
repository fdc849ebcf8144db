package report

import (
	"bytes"
	"errors"
	"fmt"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// Blue, green, orange and grey, which stay apart for the colour-blind. Each has its own shape too.
var (
	colours = []color.Color{color.RGBA{0, 114, 178, 255}, color.RGBA{0, 158, 115, 255}, color.RGBA{230, 120, 0, 255}, color.Gray{90}}
	glyphs  = []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.RingGlyph{}}
	dashes  = []vg.Length{4, 3}
)

func init() {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
}

// graph draws panels side by side, so many inches high, and puts the picture on the page.
func (b *block) graph(name, description string, height vg.Length, panels ...*plot.Plot) {
	if len(panels) == 0 || b.err != nil {
		return
	}
	canvas := vgimg.NewWith(vgimg.UseWH(10*vg.Inch, height*vg.Inch), vgimg.UseDPI(130))
	tiles := draw.Tiles{Rows: 1, Cols: len(panels), PadX: 18, PadTop: 8, PadBottom: 8, PadLeft: 8, PadRight: 12}
	for i, p := range panels {
		p.Draw(tiles.At(draw.New(canvas), i, 0))
	}
	var png bytes.Buffer
	_, err := vgimg.PngCanvas{Canvas: canvas}.WriteTo(&png)
	dir := filepath.Join(b.pageDir, "img")
	b.fail(errors.Join(err, os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, name+".png"), png.Bytes(), 0o644)))
	b.say("![%s](img/%s.png)", description, name)
}

func panel(title, x, y string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.Title.Padding = title, 8
	p.X.Label.Text, p.Y.Label.Text = x, y
	p.X.Label.TextStyle.Font.Size, p.Y.Label.TextStyle.Font.Size, p.Legend.TextStyle.Font.Size = 10, 10, 10
	p.X.Tick.Marker, p.Y.Tick.Marker = plot.TickerFunc(linearTicks), plot.TickerFunc(linearTicks)
	p.Legend.Top, p.Legend.Padding = true, 2
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{230}, color.Gray{230}
	if y == "" {
		grid.Horizontal.Color = nil
	}
	p.Add(grid)
	return p
}

func tickLabel(v float64) string {
	value, prefix := humanize.ComputeSI(v)
	if v >= 1e4 {
		return fmt.Sprintf("%.4g%s", value, prefix)
	}
	if v == 0 { // or -0
		return "0"
	}
	return fmt.Sprintf("%.4g", v)
}

// linearTicks fall on round numbers, at most six of them.
func linearTicks(low, high float64) (ticks []plot.Tick) {
	step := math.Pow(10, math.Floor(math.Log10((high-low)/6)))
	for _, factor := range []float64{2, 2.5, 2} {
		if (high-low)/step > 6 {
			step *= factor
		}
	}
	for n := math.Ceil(low / step); n*step <= high; n++ {
		ticks = append(ticks, plot.Tick{Value: n * step, Label: tickLabel(n * step)})
	}
	return ticks
}

// logs gives the points' logarithms, for axes made by logScale. It drops points that have none.
// The library's own log scale takes the middle of an axis to be near its end, and leaves room there for the label.
func logs(xys plotter.XYs) (out plotter.XYs) {
	for _, xy := range xys {
		if xy.X > 0 && xy.Y > 0 {
			out = append(out, plotter.XY{X: math.Log10(xy.X), Y: math.Log10(xy.Y)})
		}
	}
	return out
}

// logScale labels an axis of logarithms, and leaves a margin around what has been plotted.
func logScale(axis *plot.Axis) {
	axis.Min, axis.Max = axis.Min-0.25, axis.Max+0.25
	axis.Tick.Marker = plot.TickerFunc(func(low, high float64) (ticks []plot.Tick) {
		for power := math.Floor(low); power <= high; power++ {
			for digit := 1.0; digit < 10; digit++ {
				tick := plot.Tick{Value: power + math.Log10(digit)}
				if digit == 1 {
					tick.Label = tickLabel(math.Pow10(int(power)))
				}
				if low <= tick.Value && tick.Value <= high {
					ticks = append(ticks, tick)
				}
			}
		}
		return ticks
	})
}

func shareAxes(panels ...*plot.Plot) {
	for _, p := range panels {
		for _, q := range panels {
			p.X.Min, p.X.Max = min(p.X.Min, q.X.Min), max(p.X.Max, q.X.Max)
			p.Y.Min, p.Y.Max = min(p.Y.Min, q.Y.Min), max(p.Y.Max, q.Y.Max)
		}
	}
}

func (b *block) line(p *plot.Plot, name string, colour int, xys plotter.XYs) *plotter.Line {
	line := &plotter.Line{XYs: xys, LineStyle: draw.LineStyle{Color: colours[colour], Width: 1.5}}
	p.Add(line)
	if name != "" {
		p.Legend.Add(name, line)
	}
	return line
}

// series is a line with marked points, each of which may have a label.
func (b *block) series(p *plot.Plot, name string, colour int, xys plotter.XYs, labels []string) {
	if len(xys) == 0 {
		return
	}
	b.line(p, "", colour, xys)
	points := &plotter.Scatter{XYs: xys, GlyphStyle: draw.GlyphStyle{Color: colours[colour], Radius: 3.5, Shape: glyphs[colour]}}
	p.Add(points)
	p.Legend.Add(name, points)
	if labels != nil {
		b.labels(p, xys, labels, colours[colour], vg.Point{X: 3, Y: []vg.Length{9, -9, -9, 9}[colour]})
	}
}

func (b *block) labels(p *plot.Plot, xys plotter.XYs, texts []string, colour color.Color, offset vg.Point) {
	labels, err := plotter.NewLabels(plotter.XYLabels{XYs: xys, Labels: texts})
	b.fail(err)
	if err != nil {
		return
	}
	for i := range labels.TextStyle {
		labels.TextStyle[i].Color, labels.TextStyle[i].YAlign, labels.TextStyle[i].Font.Size = colour, draw.YCenter, 9
	}
	labels.Offset = offset
	p.Add(unpadded{labels})
}

// unpadded hides a plotter's extent, which would otherwise shrink the axes to make room for it.
type unpadded struct{ plot.Plotter }

// bar is one of a chart's. If high is set, a thin line shows the range from low.
type bar struct {
	name, note       string
	value, low, high float64
	colour           int
}

// bars are horizontal, the first at the top, each with its note at its end.
func (b *block) bars(title, x string, bars []bar) *plot.Plot {
	p := panel(title, x, "")
	var names, notes []string
	var ends plotter.XYs
	most := 0.0
	for i, one := range slices.Backward(bars) {
		y := float64(len(bars) - 1 - i)
		box := swatch(one.colour)
		box.XYs = []plotter.XYs{{{Y: y - 0.35}, {X: one.value, Y: y - 0.35}, {X: one.value, Y: y + 0.35}, {Y: y + 0.35}}}
		p.Add(box)
		if one.high > 0 {
			b.line(p, "", 3, plotter.XYs{{X: one.low, Y: y}, {X: one.high, Y: y}}).Width = 1
		}
		end := max(one.value, one.high)
		names, notes, ends, most = append(names, one.name), append(notes, one.note), append(ends, plotter.XY{X: end, Y: y}), max(most, end)
	}
	if bars == nil {
		return p
	}
	b.labels(p, ends, notes, color.Black, vg.Point{X: 4})
	p.NominalY(names...)
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, max(1, 1.25*most), -0.6, float64(len(bars))-0.4
	return p
}

func swatch(colour int) *plotter.Polygon {
	return &plotter.Polygon{Color: colours[colour], LineStyle: draw.LineStyle{Color: color.Transparent}}
}
