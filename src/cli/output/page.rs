//! Text for people. Whatever goes in is shown as text: a name from a manifest can't move the cursor.

use clap::builder::styling::{AnsiColor, Style};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Doubtful,
    Bad,
}

pub struct Cell(String, Tone);

impl Tone {
    pub fn of(self, text: impl AsRef<str>) -> Cell {
        Cell(plain(text.as_ref()), self)
    }

    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Heading => Style::new().bold(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Doubtful => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Tone::Plain.of(text)
    }
}

/// `text` on one line, with its control characters spelt out.
pub fn plain(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().collect() } else { String::from(c) })
        .collect()
}

pub struct Page {
    text: String,
    colour: bool,
}

impl Page {
    pub fn new(colour: bool) -> Self {
        Self { text: String::new(), colour }
    }

    pub fn line(&mut self, text: impl Into<Cell>) {
        self.put(&text.into());
        self.text.push('\n');
    }

    /// A line like `error: …`.
    pub fn remark(&mut self, label: Cell, text: impl AsRef<str>) {
        self.put(&label);
        self.line(format!(": {}", text.as_ref()));
    }

    /// Starts a paragraph.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn heading(&mut self, text: impl AsRef<str>) {
        self.gap();
        self.line(Tone::Heading.of(text));
    }

    /// Indented, aligned columns. With no rows it prints nothing.
    pub fn table<const N: usize>(&mut self, head: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) {
        let rows: Vec<_> = [head.map(Cell::from)].into_iter().chain(rows).collect();
        if rows.len() == 1 {
            return;
        }
        let width = |cell: &Cell| cell.0.chars().count();
        let widths: [usize; N] =
            std::array::from_fn(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0));
        for row in &rows {
            let mut padding = 0;
            for (cell, column) in row.iter().zip(widths) {
                if !cell.0.is_empty() {
                    self.text += &" ".repeat(padding + 2);
                    self.put(cell);
                    padding = column - width(cell);
                } else {
                    padding += column + 2;
                }
            }
            self.text.push('\n');
        }
    }

    fn put(&mut self, Cell(text, tone): &Cell) {
        let style = if self.colour { tone.style() } else { Style::new() };
        self.text += &format!("{style}{text}{style:#}");
    }
}

impl From<Page> for String {
    fn from(page: Page) -> Self {
        page.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(colour: bool) -> String {
        let mut page = Page::new(colour);
        page.table(
            ["KEY", "STATE", "OWNER"],
            [["a".into(), Tone::Bad.of("unknown"), "".into()], ["longer".into(), "".into(), "é".into()]],
        );
        page.into()
    }

    #[test]
    fn columns_line_up_with_or_without_colour() {
        assert_eq!(table(false), "  KEY     STATE    OWNER\n  a       unknown\n  longer           é\n");
        assert_eq!(table(true), table(false).replace("unknown", "\x1b[31munknown\x1b[0m"));
    }

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(plain("a\x1b[2J\nb"), r"a\u{1b}[2J\nb");
    }
}
