//! Time and memory against the number of keys, as SVG.

use std::collections::BTreeMap;

use crate::table::{Point, grouped};

const COLOURS: [&str; 3] = ["#d95f02", "#7570b3", "#1b9e77"];
const WIDTH: f64 = 340.0;
const HEIGHT: f64 = 220.0;

type Curves = BTreeMap<&'static str, Vec<Point>>;

pub fn draw(curves: &Curves) -> String {
    let mut svg = String::from(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 330" font-family="sans-serif" font-size="12">
<rect width="860" height="330" fill="white"/>
"#,
    );
    svg += &panel(60, "Seconds until all are Ready", curves, |point| point.seconds);
    svg += &panel(490, "Resident memory, MiB", curves, |point| point.mib);
    for (index, (name, colour)) in curves.keys().zip(COLOURS).enumerate() {
        svg += &format!("<text x=\"{}\" y=\"318\" fill=\"{colour}\">● {name}</text>\n", 60 + 240 * index);
    }
    svg + "</svg>\n"
}

fn panel(left: u32, title: &str, curves: &Curves, value: fn(&Point) -> f64) -> String {
    let points = || curves.values().flatten();
    let across = ticks(points().map(|point| point.keys as f64).fold(1.0, f64::max));
    let up = ticks(points().map(value).fold(1.0, f64::max));
    let x = |keys: f64| WIDTH * keys / across[across.len() - 1];
    let y = |height: f64| HEIGHT * (1.0 - height / up[up.len() - 1]);
    let label = |x: f64, y: f64, anchor: &str, text: &str| {
        format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{text}</text>\n")
    };

    let mut svg = format!("<g transform=\"translate({left} 35)\">\n") + &label(0.0, -15.0, "start", title);
    for tick in &up {
        svg += &format!("<path d=\"M0 {:.1}h{WIDTH}\" stroke=\"#ddd\"/>", y(*tick));
        svg += &label(-8.0, y(*tick) + 4.0, "end", &grouped(*tick as usize));
    }
    for tick in &across {
        svg += &label(x(*tick), HEIGHT + 18.0, "middle", &grouped(*tick as usize));
    }
    svg += &label(WIDTH / 2.0, HEIGHT + 36.0, "middle", "Keys");
    for (curve, colour) in curves.values().zip(COLOURS) {
        let places: Vec<_> = curve.iter().map(|point| (x(point.keys as f64), y(value(point)))).collect();
        let line: String = places.iter().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
        svg +=
            &format!("<polyline points=\"{line}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"2\"/>\n");
        svg.extend(
            places
                .iter()
                .map(|(x, y)| format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"3\" fill=\"{colour}\"/>\n")),
        );
    }
    svg + "</g>\n"
}

/// Round numbers from zero to at least `most`.
fn ticks(most: f64) -> Vec<f64> {
    let steps = (0..).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
    let step = steps.into_iter().find(|step| step * 6.0 >= most).expect("the steps grow for ever");
    (0..=(most / step).ceil() as u32).map(|count| f64::from(count) * step).collect()
}
