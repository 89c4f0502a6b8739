//! The whole of a terminal: its keys and its screen.

use std::io::{self, Write};
use std::thread;

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::style::Print;
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use tokio::sync::mpsc;

use super::frame::Line;
use super::view::Change;

const HELP: &str = "q quit   tab queues/connections   ← → sort by another column   r reverse";
/// Of a terminal that does not say.
const USUAL_SIZE: (u16, u16) = (80, 24);

pub enum Key {
    Quit,
    Change(Change),
    Resize,
}

/// Gives the terminal back as it was when dropped.
pub struct Screen {
    keys: mpsc::UnboundedReceiver<Key>,
}

impl Screen {
    pub fn take() -> io::Result<Self> {
        let (sender, keys) = mpsc::unbounded_channel();
        terminal::enable_raw_mode()?;
        let screen = Self { keys };
        execute!(io::stdout(), terminal::EnterAlternateScreen, cursor::Hide)?;
        thread::spawn(move || {
            let events = std::iter::from_fn(|| event::read().ok());
            events.filter_map(meaning).try_for_each(|key| sender.send(key).ok())
        });
        Ok(screen)
    }

    pub fn height(&self) -> usize {
        size().1.into()
    }

    pub async fn key(&mut self) -> Key {
        self.keys.recv().await.unwrap_or(Key::Quit)
    }

    /// In one write and without clearing first, so that nothing flickers.
    pub fn show(&self, lines: &[Line]) -> io::Result<()> {
        let ((width, height), mut out) = (size(), Vec::new());
        let help = Line { text: HELP.to_owned(), style: console::Style::new().dim() };
        for row in 0..height {
            queue!(out, cursor::MoveTo(0, row))?;
            if let Some(Line { text, style }) =
                if row + 1 == height { Some(&help) } else { lines.get(usize::from(row)) }
            {
                // The last column is left free, since clearing from there would erase it.
                queue!(out, Print(style.apply_to(console::truncate_str(text, usize::from(width - 1), ""))))?;
            }
            queue!(out, Clear(ClearType::UntilNewLine))?;
        }
        io::stdout().write_all(&out).and_then(|()| io::stdout().flush())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // A terminal that has gone needs no restoring.
        let _ = execute!(io::stdout(), cursor::Show, terminal::LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

fn size() -> (u16, u16) {
    terminal::size().ok().filter(|(width, height)| *width > 0 && *height > 0).unwrap_or(USUAL_SIZE)
}

fn meaning(event: Event) -> Option<Key> {
    let Event::Key(KeyEvent { code, modifiers, .. }) = event else {
        return matches!(event, Event::Resize(..)).then_some(Key::Resize);
    };
    Some(match code {
        KeyCode::Char('c') if modifiers == KeyModifiers::CONTROL => Key::Quit,
        KeyCode::Char('q') | KeyCode::Esc => Key::Quit,
        KeyCode::Tab => Key::Change(Change::OtherList),
        KeyCode::Right | KeyCode::Char('>') => Key::Change(Change::NextColumn),
        KeyCode::Left | KeyCode::Char('<') => Key::Change(Change::PreviousColumn),
        KeyCode::Char('r') => Key::Change(Change::Reverse),
        _ => return None,
    })
}
