//! `perfscope top`

mod columns;
mod feed;
mod screen;
mod view;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use feed::{News, Sample};
use perfscope_profile::error::Error;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyEventKind};
use view::{Action, View};

use super::process::Process;

/// How long news may wait while no key is pressed.
const KEY_WAIT: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct TopArguments {
    /// A process that has PERFSCOPE_LISTEN on
    pid: u32,
}

pub(crate) fn run(arguments: &TopArguments) -> Result<ExitCode, Error> {
    let process = Process::find(arguments.pid)?;
    // A refusal is better read in the shell than on an empty screen.
    process.totals(0)?;
    if !io::stdout().is_terminal() {
        return Err(Error::new(
            "top needs a terminal; for a file or a pipe, use `perfscope attach PID --for 5s`",
        ));
    }
    let view = View::new(process.pid);
    let (sender, news) = mpsc::channel();
    let (orders, ordered) = mpsc::channel();
    std::thread::spawn(move || feed::run(&process, &ordered, &sender));
    let outcome =
        ratatui::try_init().and_then(|mut terminal| show(&mut terminal, view, &orders, &news));
    ratatui::restore();
    outcome.map_err(|cause| Error::new(format!("cannot use the terminal: {cause}")))?;
    Ok(ExitCode::SUCCESS)
}

fn show(
    terminal: &mut DefaultTerminal,
    mut view: View,
    orders: &Sender<Sample>,
    news: &Receiver<News>,
) -> io::Result<()> {
    let mut is_stale: bool = true;
    loop {
        is_stale |= news.try_iter().map(|it| view.take(it)).count() > 0;
        if std::mem::take(&mut is_stale) {
            terminal.draw(|frame| screen::draw(frame, &mut view))?;
        }
        if event::poll(KEY_WAIT)? {
            is_stale = true;
            if let Event::Key(key) = event::read()?
                && key.kind == KeyEventKind::Press
            {
                match view.press(key) {
                    Some(Action::Quit) => return Ok(()),
                    Some(Action::Sample) => _ = orders.send(Sample),
                    None => {}
                }
            }
        }
    }
}
