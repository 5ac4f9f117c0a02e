//! Numbers a launch's revisions, and gives them to the node's daemon or else to a thread that sends.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use launchwatch_model::{Outcome, Report};

use crate::config::Config;
use crate::privacy::{Scrubbed, Secrets};
use crate::send::delivery::send_waiting;
use crate::send::server::{Server, pause_after};
use crate::send::spool::{Listing, Spool};
use crate::site::handover::Slot;
use crate::state::{Chore, StateDir};
use crate::system::boot::Boot;

/// A server that has come back is noticed early in a launch, but not while the launcher loads.
const FIRST_LOOK: Duration = Duration::from_millis(20);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// How long the end of a job is held back for a server that has been answering.
const DELIVERY_GRACE: Duration = Duration::from_millis(250);

/// Wakes the sender, with the report if the spool could not take it.
type Order = Option<Scrubbed<Report>>;

pub struct Reporter<'a> {
    config: &'a Config,
    state: Option<&'a StateDir>,
    slot: Option<&'a Slot>,
    boot: Option<Boot>,
    last: Option<Scrubbed<Report>>,
    listed: Option<Listing>,
    orders: Sender<Order>,
    /// Closes once the sender has made its last try.
    sender_done: Receiver<()>,
}

/// A running launch is reported again only when this changes.
fn summary(report: &Report) -> impl PartialEq + use<> {
    let Report { outcome, signature, observed, progress, .. } = report.clone();
    let view = report.part.as_ref().and_then(|part| part.launcher.clone());
    let said = view.as_ref().and_then(|_| report.output.as_ref()?.len().checked_ilog2());
    (outcome, signature, observed, (outcome == Some(Outcome::Hung)).then_some(progress), view, said)
}

impl<'a> Reporter<'a> {
    pub fn start(config: &'a Config, state: Option<&'a StateDir>, slot: Option<&'a Slot>) -> Self {
        let ((orders, received), (is_done, sender_done)) = (mpsc::channel(), mpsc::channel());
        if slot.is_none() {
            let (config, state) = (config.clone(), state.cloned());
            let _ = std::thread::Builder::new().spawn(move || {
                keep_sending(&config, state.as_ref(), &received);
                drop::<Sender<()>>(is_done);
            });
        }
        Self {
            config,
            state,
            slot,
            boot: Boot::this(),
            last: None,
            listed: None,
            orders,
            sender_done,
        }
    }

    pub fn is_handing_over(&self) -> bool {
        self.slot.is_some()
    }

    pub fn has_reported(&self) -> bool {
        self.last.is_some()
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.last.as_ref()?.outcome
    }

    pub fn note(&self, trouble: Option<&anyhow::Error>) {
        self.state.inspect(|state| state.set_trouble(Chore::Observing, trouble));
    }

    pub fn submit(&mut self, report: Report, secrets: &Secrets, is_last: bool) {
        let report = Scrubbed::new(report, secrets);
        let is_news =
            is_last || self.last.as_ref().is_none_or(|last| summary(last) != summary(&report));
        let Some(mut report) = report.after(self.last.as_ref(), 0).filter(|_| is_news) else {
            return;
        };
        let kept = match self.slot {
            Some(slot) => slot.hand_over(&report),
            None => self.spool(&mut report),
        };
        let _ = self.orders.send(kept.is_err().then(|| report.clone()));
        kept.unwrap_or_else(|trouble| self.note(Some(&trouble)));
        self.last = Some(report);
    }

    pub fn list_spool_ahead(&mut self) {
        if self.listed.is_none() && self.slot.is_none() {
            let spool = self.state.and_then(|state| Spool::open(state, self.config).ok());
            self.listed = spool.and_then(|spool| spool.listing(None).ok());
        }
    }

    fn spool(&mut self, report: &mut Scrubbed<Report>) -> Result<()> {
        let mut add_to = |state: &StateDir| {
            Spool::open(state, self.config)?.add(report, self.boot, self.listed.take())
        };
        let usual = add_to(self.state.context("no directory can hold the spool")?);
        usual.or_else(|trouble| {
            StateDir::stand_in().and_then(|state| add_to(&state)).map_err(|_| trouble)
        })
    }

    /// When a job's script ends, the scheduler kills this process. So `release`, which lets the
    /// script go on, waits for the delivery if `holds_job`, unless the server has been failing.
    pub fn finish(self, holds_job: bool, release: impl FnOnce()) {
        drop(self.orders);
        let was_answering = self.state.is_none_or(|state| state.trouble(Chore::Sending).is_none());
        if holds_job
            && was_answering
            && self.sender_done.recv_timeout(DELIVERY_GRACE) == Err(RecvTimeoutError::Timeout)
        {
            let trouble =
                anyhow!("the server did not answer within {DELIVERY_GRACE:?} of a launch's end");
            self.state.inspect(|state| state.set_trouble(Chore::Sending, Some(&trouble)));
        }
        release();
        let _ = self.sender_done.recv();
    }
}

/// Tries again for as long as the launch lasts. What is left goes with the next launch, or `flush`.
fn keep_sending(config: &Config, state: Option<&StateDir>, orders: &Receiver<Order>) {
    let mut retry = state.and_then(|state| state.trouble(Chore::Sending)).map(|_| FIRST_LOOK);
    let (mut unspooled, mut back_off) = (None, FIRST_RETRY);
    loop {
        match orders.recv_timeout(retry.unwrap_or(Duration::MAX)) {
            Ok(first) => unspooled = orders.try_iter().last().unwrap_or(first),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        let sent = match &unspooled {
            Some(report) => Server::new(config).and_then(|server| server.post_unspooled(report)),
            None => StateDir::all(config)
                .and_then(|all| all.iter().try_for_each(|state| send_waiting(config, state))),
        };
        state.inspect(|state| state.set_trouble(Chore::Sending, sent.as_ref().err()));
        retry = sent.as_ref().err().map(|error| pause_after(error, back_off));
        back_off = if sent.is_ok() { FIRST_RETRY } else { (back_off * 2).min(LONGEST_RETRY) };
    }
}
