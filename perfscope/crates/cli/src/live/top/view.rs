//! What the live view shows, and what each key does to it.

use perfscope_profile::profile::{FunctionTable, Profile};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::columns::{COLUMNS, FIRST_ORDER};
use super::feed::News;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Page {
    /// With the oldest calls in flight below them.
    Regions,
    InFlight,
    Functions,
}

pub(super) enum Action {
    Quit,
    Sample,
}

pub(super) struct View {
    pub(super) pid: u32,
    pub(super) recent: Option<Profile>,
    /// Why `recent` is out of date.
    pub(super) failure: Option<String>,
    /// What the last sampling found, or why it failed.
    pub(super) functions: Option<Result<FunctionTable, String>>,
    pub(super) is_sampling: bool,
    pub(super) page: Page,
    pub(super) is_flat: bool,
    pub(super) is_paused: bool,
    /// The position in [`COLUMNS`] of the one that orders the regions.
    pub(super) order: usize,
    /// Those that there was room for.
    pub(super) shown_columns: Vec<usize>,
    pub(super) filter: String,
    pub(super) is_typing: bool,
    /// The first line that is shown. Drawing keeps it within the page.
    pub(super) scroll: usize,
    pub(super) page_lines: usize,
}

impl View {
    pub(super) fn new(pid: u32) -> View {
        View {
            pid,
            recent: None,
            failure: None,
            functions: None,
            is_sampling: false,
            page: Page::Regions,
            is_flat: false,
            is_paused: false,
            order: FIRST_ORDER,
            shown_columns: (0..COLUMNS.len()).collect(),
            filter: String::new(),
            is_typing: false,
            scroll: 0,
            page_lines: 0,
        }
    }

    pub(super) fn take(&mut self, news: News) {
        match news {
            News::Recent(_) if self.is_paused => {}
            News::Recent(recent) => (self.recent, self.failure) = (Some(*recent), None),
            News::Sampled(functions) => {
                self.functions = Some(functions.map_err(|error| error.to_string()));
                (self.page, self.scroll, self.is_sampling) = (Page::Functions, 0, false);
            }
            News::Failure(error) => self.failure = Some(error.to_string()),
        }
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        text.to_lowercase().contains(&self.filter.to_lowercase())
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Option<Action> {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return (key.code == KeyCode::Char('c')).then_some(Action::Quit);
        }
        match (key.code, self.is_typing) {
            (KeyCode::Char(letter), true) => self.filter.push(letter),
            (KeyCode::Backspace, true) => _ = self.filter.pop(),
            (KeyCode::Enter, _) => self.is_typing = false,
            (KeyCode::Esc, _) => (self.filter, self.is_typing) = (String::new(), false),
            (KeyCode::Char('q'), _) => return Some(Action::Quit),
            (KeyCode::Char('p'), _) if !self.is_sampling => {
                self.is_sampling = true;
                return Some(Action::Sample);
            }
            (KeyCode::Char('/'), _) => (self.filter, self.is_typing) = (String::new(), true),
            (KeyCode::Char('f' | 't'), _) => self.is_flat ^= true,
            (KeyCode::Char(' '), _) => self.is_paused ^= true,
            (KeyCode::Char('s' | '>') | KeyCode::Right, _) => self.move_order(1),
            (KeyCode::Char('<') | KeyCode::Left, _) => self.move_order(-1),
            (KeyCode::Tab, _) => self.turn_page(),
            (KeyCode::Down | KeyCode::Char('j'), _) => self.scroll_by(1),
            (KeyCode::Up | KeyCode::Char('k'), _) => self.scroll_by(-1),
            (KeyCode::PageDown, _) => self.scroll_by(self.page_lines.cast_signed()),
            (KeyCode::PageUp, _) => self.scroll_by(-self.page_lines.cast_signed()),
            (KeyCode::Home, _) => self.scroll = 0,
            (KeyCode::End, _) => self.scroll = usize::MAX,
            _ => {}
        }
        None
    }

    fn scroll_by(&mut self, lines: isize) {
        self.scroll = self.scroll.saturating_add_signed(lines);
    }

    fn move_order(&mut self, step: isize) {
        let shown: &[usize] = &self.shown_columns;
        let at: usize = shown.iter().position(|&it| it == self.order).unwrap_or(0);
        if let Some(next) = (at.cast_signed() + step).checked_rem_euclid(shown.len().cast_signed())
        {
            (self.order, self.scroll) = (shown[next.cast_unsigned()], 0);
        }
    }

    fn turn_page(&mut self) {
        self.scroll = 0;
        self.page = match self.page {
            Page::Regions => Page::InFlight,
            Page::InFlight if self.functions.is_some() => Page::Functions,
            Page::InFlight | Page::Functions => Page::Regions,
        };
    }
}
