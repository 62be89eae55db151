//! Rows as a table, printed as they are measured.

use super::Row;

const NAME_WIDTH: usize = 42;

/// A heading is printed again whenever it changes.
#[derive(Default)]
pub struct Table {
    heading: String,
}

/// A title, a width, and what a row has there.
type Cell = (&'static str, usize, Option<String>);

impl Table {
    /// The lines for a row. If runs are compared, `saved_on` names the other's devices.
    pub fn lines(&mut self, row: &Row, saved_on: Option<&str>) -> String {
        let mut cells = cells(row);
        let mut about = row.device.clone();
        about.extend(row.idle_watts.map(|watts| format!(", {watts:.0} W when idle")));
        if row.backend == "gpu" {
            about += &format!(", beside {} CPU cores", crate::cores());
        }
        if let Some(device) = saved_on {
            about += &format!("; saved on {device}");
            cells.extend(comparison(row));
        }
        let titles = cells.iter().map(|(title, width, _)| format!(" {title:>width$}"));
        let heading = format!("{about}\n{:NAME_WIDTH$}{}\n", "", titles.collect::<String>());
        let values = cells
            .iter()
            .map(|(_, width, value)| format!(" {:>width$}", value.as_deref().unwrap_or_default()));
        let line = format!("{:NAME_WIDTH$}{}", row.name, values.collect::<String>());
        let before = match std::mem::replace(&mut self.heading, heading) {
            last if last == self.heading => String::new(),
            last if last.is_empty() => self.heading.clone(),
            _ => format!("\n{}", self.heading),
        };
        before + line.trim_end()
    }
}

fn cells(row: &Row) -> Vec<Cell> {
    let mut cells = vec![("batch", 8, Some(row.batch.to_string()))];
    let own = Some(rate(row.ops_per_s));
    let percent = |share: f64| format!("{:.1}%", 100.0 * share);
    match row.rate {
        Some(requests) => cells.extend([
            ("offered", 9, Some(rate(requests * row.batch as f64))),
            ("served", 9, own),
            ("refused", 7, row.refused_share.map(percent)),
            ("on GPU", 7, row.gpu_share.map(percent)),
        ]),
        None if row.of_library.is_some() => {
            cells.extend([("CPU", 9, own), ("of library", 10, row.of_library.map(figure))])
        }
        None if row.backend == "cpu" => cells.push(("CPU", 9, own)),
        None if row.name.starts_with("server/") => {
            cells.extend([("served", 9, own), ("on GPU", 7, row.gpu_share.map(percent))]);
            cells.push(("of echo", 7, row.of_echo.map(percent)));
        }
        None => cells.extend([
            ("GPU", 9, own),
            ("kernels", 9, row.kernel_ops_per_s.map(rate)),
            ("CPU", 9, row.cpu_ops_per_s.map(rate)),
            ("GPU/CPU", 7, row.cpu_ops_per_s.map(|cpu| figure(row.ops_per_s / cpu))),
            ("J/million", 9, row.joules_per_million.map(figure)),
        ]),
    }
    cells.extend([("p50", 7, row.p50_us.map(time)), ("p99", 7, row.p99_us.map(time))]);
    cells
}

fn comparison(row: &Row) -> [Cell; 3] {
    let change = |(now, saved): (f64, f64)| format!("{:+.1}%", 100.0 * (now / saved - 1.0));
    [
        ("saved", 9, Some(row.saved_ops_per_s.map_or("none".into(), rate))),
        ("change", 8, row.saved_ops_per_s.map(|saved| change((row.ops_per_s, saved)))),
        ("of p99", 8, row.p99_us.zip(row.saved_p99_us).map(change)),
    ]
}

fn rate(per_second: f64) -> String {
    match per_second {
        999.5e6.. => format!("{} G/s", figure(per_second / 1e9)),
        999.5e3.. => format!("{} M/s", figure(per_second / 1e6)),
        999.5.. => format!("{} k/s", figure(per_second / 1e3)),
        _ => format!("{} /s", figure(per_second)),
    }
}

fn time(microseconds: f64) -> String {
    match microseconds {
        999.5e3.. => format!("{} s", figure(microseconds / 1e6)),
        999.5.. => format!("{} ms", figure(microseconds / 1e3)),
        _ => format!("{} us", figure(microseconds)),
    }
}

/// About three significant digits.
fn figure(value: f64) -> String {
    match value {
        99.95.. => format!("{value:.0}"),
        9.995.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_stands_beside_the_cpu_under_one_heading() {
        let mut row = Row {
            batch: 4096,
            ops_per_s: 23.74e6,
            cpu_ops_per_s: Some(227e3),
            joules_per_million: Some(24.93),
            idle_watts: Some(118.2),
            saved_ops_per_s: Some(25e6),
            ..Row::new("ecdsa-p256/verify", Some("A card".into()))
        };
        row.set_latencies((1..=200).map(|n| std::time::Duration::from_micros(10 * n)).collect());
        let mut table = Table::default();
        let first = table.lines(&row, Some("another"));
        let [about, titles, line] = first.lines().collect::<Vec<_>>()[..] else {
            panic!("{first}")
        };
        assert!(about.starts_with("A card, 118 W when idle, beside") && about.ends_with("another"));
        assert_eq!(
            line.split_whitespace().collect::<Vec<_>>().join(" "),
            "ecdsa-p256/verify 4096 23.7 M/s 227 k/s 105 24.9 1.00 ms 1.98 ms 25.0 M/s -5.0%"
        );
        assert_eq!(titles.find("GPU/CPU").unwrap() + 7, line.find("105").unwrap() + 3);
        assert_eq!(table.lines(&row, Some("another")), line);
    }
}
