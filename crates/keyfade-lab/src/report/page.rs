//! The report as HTML.

use std::fmt::Write;

use html_escape::encode_text;
use plotters::style::RGBColor;

use super::figure::{Figure, number};
use super::{Report, Section, millis, plot};
use crate::Result;

const STYLE: &str = include_str!("page.css");

pub(super) fn render(report: &Report) -> Result<String> {
    let (processor, cores) = (encode_text(&report.processor), report.cores);
    let form = if report.full { "full" } else { "quick" };
    let build =
        if cfg!(debug_assertions) { "<strong>a debug build</strong>" } else { "a release build" };
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>keyfade: evaluation</title><style>{STYLE}</style>\n<h1>keyfade: evaluation</h1>\n\
         <p>The {form} form, from {build} of version {}, on {cores} cores of {processor}, with {} \
         curve arithmetic. Times are CPU time of one thread unless a figure says otherwise.</p>\n<nav>",
        env!("CARGO_PKG_VERSION"),
        crate::backend_name()
    );
    for Section { study, .. } in &report.sections {
        write!(page, "<a href=\"#{}\">{}</a> ", study.name, study.title)?;
    }
    page += "</nav>\n";
    for Section { study, floor, figures } in &report.sections {
        writeln!(page, "<h2 id=\"{}\">{}</h2>", study.name, study.title)?;
        writeln!(
            page,
            "<p>After {}. One pairing took {} ms.</p>",
            study.source,
            number(millis(*floor))
        )?;
        page += "<div class=\"figures\">\n";
        figures.iter().try_for_each(|figure| write_figure(&mut page, figure))?;
        page += "</div>\n";
    }
    Ok(page + "</html>\n")
}

fn write_figure(page: &mut String, figure: &Figure) -> Result<()> {
    write!(
        page,
        "<figure><figcaption>{}</figcaption>{}",
        encode_text(&figure.title),
        plot::svg(figure)?
    )?;
    *page += "<ul class=\"legend\">";
    for (index, (name, _)) in figure.lines.iter().enumerate() {
        let (RGBColor(red, green, blue), dashed) = plot::style_of(index);
        let border =
            format!("3px {} rgb({red} {green} {blue})", if dashed { "dashed" } else { "solid" });
        write!(page, "<li><span style=\"border-top: {border}\"></span>{}", encode_text(name))?;
    }
    write!(
        page,
        "</ul><p>{}</p><details><summary>Numbers</summary><table>",
        encode_text(figure.method)
    )?;
    write!(page, "<tr><th><th>{}<th>{}", figure.x.label, figure.y.label)?;
    for (name, points) in &figure.lines {
        for &(x, y) in points {
            write!(page, "<tr><th>{}<td>{}<td>{}", encode_text(name), number(x), number(y))?;
        }
    }
    *page += "</table></details></figure>\n";
    Ok(())
}
