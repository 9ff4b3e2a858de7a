// Typesets the report blocks that blocks.py defines. All text arrives as strings, which Typst never
// interprets as markup.

#let report = json(bytes(sys.inputs.report))
#let text-color = rgb("1B2530")
#let muted-color = rgb("566573")
#let border-color = rgb("DDE3E8")
#let accent-color = rgb("0B6477")
#let warning-color = rgb("8A5200")

#set document(title: report.blocks.first().text)
#set text(
  font: (..report.fonts, "Libertinus Serif"),
  size: 9pt,
  fill: text-color,
  number-width: "tabular",
)
#set page(paper: "a4", margin: (x: 16mm, top: 16mm, bottom: 18mm), footer: context {
  set text(size: 7.5pt, fill: muted-color)
  report.footer + h(1fr) + counter(page).display("1 / 1", both: true)
})
#set block(spacing: 2.6mm)
#show heading: set text(weight: "bold")
#show heading.where(level: 1): set text(size: 18pt)
#show heading.where(level: 2): set text(size: 11.5pt, fill: accent-color)
#show heading.where(level: 2): set block(above: 6mm, below: 2.4mm)

// Allow a line break anywhere in a long string without spaces, such as a file name.
#show regex("\\S{26,}"): match => match.text.clusters().join(sym.zws)

#let render-swatch(hex-color) = if hex-color != none {
  box(width: 0.75em, height: 0.75em, radius: 1pt, fill: rgb(hex-color)) + h(0.5em)
}

// Render a scale from 0 to 1, with a marker at `fraction`.
#let render-gauge(fraction, marker-color) = box(width: 18mm, height: 0.7em, {
  place(horizon, rect(width: 100%, height: 1.5pt, fill: border-color))
  place(horizon, dx: 25%, rect(width: 50%, height: 4pt, fill: border-color))
  place(horizon, dx: fraction * 100% - 2.5pt, circle(radius: 2.5pt, fill: marker-color))
})

#let render-cell(cell) = {
  render-swatch(cell.colour)
  if cell.gauge != none {
    let marker-color = if cell.warning { warning-color } else { accent-color }
    render-gauge(cell.gauge, marker-color) + box(width: 9mm, align(right, cell.text))
  } else {
    cell.text
  }
  if cell.remark != "" { " " + h(0.2em) + text(size: 0.88em, fill: muted-color, cell.remark) }
}

#let render-text(text-block) = {
  let (style, text: body) = text-block
  if style == "title" {
    heading(level: 1, body)
  } else if style == "heading" {
    heading(level: 2, body)
  } else if style == "lead" {
    block(above: 5mm, text(size: 11.5pt, body))
  } else if style == "note" {
    block(text(size: 8.3pt, fill: muted-color, body))
  } else if style == "warning" {
    let warning = text(fill: warning-color, body)
    block(width: 100%, inset: 2.5mm, radius: 3pt, fill: rgb("FDF0D5"), warning)
  } else {
    block(body)
  }
}

#let render-table(table-block) = layout(available-size => {
  let (headings, rows, text_column_count: text-column-count) = table-block
  let build-table(columns) = table(
    columns: columns,
    align: (column-index, _) => if column-index < text-column-count { left } else { right },
    stroke: (_, _) => (bottom: 0.5pt + border-color),
    inset: (x: 2mm, y: if report.fit_to_page { 1.1mm } else { 1.4mm }),
    table.header(..headings.map(title => text(size: 8pt, fill: muted-color, title))),
    ..rows.flatten().map(cell => table.cell(breakable: cell.text.len() > 400, render-cell(cell))),
  )
  // A fractional column gets only the remaining width, so a table that overflows must have none.
  let has-overflow = measure(build-table(headings.len())).width > available-size.width
  build-table(range(headings.len()).map(column-index => {
    if column-index == text-column-count - 1 and not has-overflow { 1fr } else { auto }
  }))
})

// Render one timeline. A segment too narrow for its name shows its number in `legend-names`.
#let render-bar(bar, legend-names) = {
  box(width: 100%, height: if bar.name.text == "" { 8mm } else { 4.2mm }, {
    for segment in bar.segments {
      let fraction = (segment.end_s - segment.start_s) / bar.duration_s
      let fill-color = rgb(segment.colour)
      let is-light = fill-color.luma().components().first() > 55%
      place(dx: segment.start_s / bar.duration_s * 100%, box(
        width: fraction * 100%,
        height: 100%,
        fill: fill-color,
        stroke: (right: 0.4pt + white),
        if fraction > 0.011 and segment.name != "Idle" {
          let can-fit-name = fraction > 0.0085 * segment.name.len() + 0.015
          let caption = if can-fit-name {
            segment.name
          } else {
            str(legend-names.position(name => name == segment.name) + 1)
          }
          let caption-color = if is-light { text-color } else { white }
          align(horizon + center, text(size: 6.5pt, fill: caption-color, caption))
        },
      ))
    }
  })
}

#let render-legend-entry(number, cell) = box(
  render-swatch(cell.colour) + if cell.text != "Idle" { str(number) + " " } + cell.text,
)

#let render-bars(bars-block) = {
  let (bars, legend) = bars-block
  let has-names = bars.first().name.text != ""
  let legend-names = legend.map(cell => cell.text)
  let rows = bars.map(bar => (
    text(size: 8pt, render-cell(bar.name)),
    render-bar(bar, legend-names),
    text(size: 8pt, bar.duration_text),
  ))
  grid(
    columns: (if has-names { 34mm } else { 0mm }, 1fr, 12mm),
    row-gutter: 1.2mm,
    align: (horizon, horizon, horizon + right),
    ..rows.flatten(),
  )
  let entries = legend.enumerate(start: 1).map(entry => render-legend-entry(..entry))
  block(text(size: 7.5pt, entries.join(h(1em) + " ")))
}

#let render-drawings(drawings-block) = {
  let (drawings, column_count: column-count) = drawings-block
  grid(
    columns: (1fr,) * column-count,
    column-gutter: 4mm,
    row-gutter: 3mm,
    ..drawings.map(drawing => block(breakable: false, {
      set align(if column-count == 2 { center } else { left })
      text(size: 8pt, render-swatch(drawing.colour) + strong(drawing.title))
      if drawing.note != "" { linebreak() + text(size: 6.8pt, fill: muted-color, drawing.note) }
      block(above: 1.5mm, image(bytes(drawing.svg), format: "svg", width: 100%))
    })),
  )
}

// By the name of the block's Python class.
#let renderers = (
  Text: render-text,
  Table: render-table,
  Bars: render-bars,
  Drawings: render-drawings,
)
#let render-blocks(blocks) = for report-block in blocks {
  renderers.at(report-block.kind)(report-block)
}

// Scale `body` down to one page. If that would be too small to read, let it take more pages.
#let fit-to-page(body) = context {
  let (page-width, page-height) = (178mm, 262mm)
  let get-height(factor) = measure(body, width: page-width / factor).height * factor
  let factor = range(100, 59, step: -5).map(n => n / 100).find(f => get-height(f) <= page-height)
  if factor in (none, 1) {
    body
  } else {
    let content = block(width: page-width / factor, height: page-height / factor, body)
    place(top + left, scale(factor * 100%, origin: top + left, content))
  }
}

// Each title starts a section on a new page.
#let sections = ()
#for report-block in report.blocks {
  if sections == () or report-block.at("style", default: none) == "title" { sections.push(()) }
  sections.last().push(report-block)
}
#for section in sections {
  let body = render-blocks(section)
  page(if report.fit_to_page { fit-to-page(body) } else { body })
}
