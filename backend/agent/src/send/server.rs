//! Requests to the server, and what its answers mean.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use launchwatch_model::Report;
use launchwatch_model::heartbeat::{Heartbeat, Pace};
use serde::Deserialize;
use ureq::http::Response;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::pause;
use crate::config::Config;
use crate::privacy::Scrubbed;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Server {
    agent: ureq::Agent,
    /// Ends in a slash.
    api: String,
    token: String,
}

/// Why a request stored nothing.
#[derive(Debug, thiserror::Error)]
pub enum Setback {
    /// With how long to stay away.
    #[error("the server is busy, and asks for a pause")]
    Busy(Duration),
    /// The token is good, but not for this.
    #[error("the server refused the token (403): {0}")]
    Forbidden(String),
    #[error("the server refused the request as too large")]
    TooLarge,
    /// The cause may be one of the reports, but the answer names none.
    #[error(transparent)]
    Choked(anyhow::Error),
    #[error(transparent)]
    Failed(anyhow::Error),
}

#[derive(Deserialize)]
pub struct Rejection {
    pub index: usize,
    pub error: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub stored: Option<u64>,
    pub unchanged: u64,
    pub repeats: u64,
    pub simplified: u64,
    pub rejected: Vec<Rejection>,
    detail: String,
}

fn trusted_roots(config: &Config) -> Result<RootCerts> {
    let Some(path) = &config.ca_file else { return Ok(RootCerts::WebPki) };
    let name = || format!("ca_file {}", path.display());
    let mut roots = Vec::new();
    for item in parse_pem(&fs::read(path).with_context(name)?) {
        if let PemItem::Certificate(certificate) = item.with_context(name)? {
            roots.push(certificate);
        }
    }
    ensure!(!roots.is_empty(), "{} holds no certificate in PEM form", name());
    Ok(RootCerts::new_with_certs(&roots))
}

fn check_not_busy<T>(response: &Response<T>) -> Result<(), Setback> {
    let asked = response.headers().get("retry-after").and_then(|it| it.to_str().ok());
    match (response.status().as_u16(), asked.and_then(|it| it.trim().parse().ok())) {
        (429 | 503, Some(seconds)) => {
            Err(Setback::Busy(pause::at_least(Duration::from_secs(seconds))))
        }
        _ => Ok(()),
    }
}

impl Server {
    pub fn new(config: &Config) -> Result<Self> {
        let url = config.url.as_deref().map(str::trim);
        let url = url.context("no server: set LAUNCHWATCH_URL, or url in the config")?;
        let has_scheme = url.starts_with("http://") || url.starts_with("https://");
        ensure!(has_scheme, "the server's URL must start with https:// or http://");
        let agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            // Neither a redirect nor a job's proxy variables decide who sees the token.
            .max_redirects(0)
            .proxy(config.proxy.as_deref().map(ureq::Proxy::new).transpose().context("proxy")?)
            .tls_config(TlsConfig::builder().root_certs(trusted_roots(config)?).build())
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .user_agent(concat!("launchwatch-agent/", env!("CARGO_PKG_VERSION")));
        let base = url.trim_end_matches('/').trim_end_matches("/api/v1");
        let api = format!("{base}/api/v1/");
        Ok(Self { agent: agent.build().into(), api, token: config.token()? })
    }

    fn send(&self, url: &str, body: &[u8], timeout: Duration) -> Result<Response<ureq::Body>> {
        let request = self.agent.post(url).content_type("application/json");
        let request = request.header("Authorization", format!("Bearer {}", self.token));
        request.config().timeout_global(Some(timeout)).build().send(body).map_err(|error| {
            let is_untrusted = error.to_string().contains("UnknownIssuer");
            let remedy = if is_untrusted { "; name the server's CA in ca_file" } else { "" };
            anyhow!("cannot reach {url}: {error}{remedy}")
        })
    }

    /// Sends a JSON array of reports. All but the rejected ones are stored when this returns.
    pub(super) fn post(&self, body: &[u8], deadline: Instant) -> Result<Reply, Setback> {
        let timeout = REQUEST_TIMEOUT.min(deadline.saturating_duration_since(Instant::now()));
        let url = format!("{}launches", self.api);
        let mut response = self.send(&url, body, timeout).map_err(Setback::Failed)?;
        let body = response.body_mut().read_to_vec().unwrap_or_default();
        let reply: Reply = serde_json::from_slice(&body).unwrap_or_default();
        let Reply { stored, rejected, detail, .. } = &reply;
        check_not_busy(&response)?;
        let status = response.status().as_u16();
        let odd = || anyhow!("{url} answered {status} and stored nothing. {detail}");
        match status {
            // A sign-in page in front of the server also answers 200.
            200 if stored.is_some() => Ok(reply),
            400 | 422 if !rejected.is_empty() => Ok(reply),
            400 | 422 | 500 => Err(Setback::Choked(odd())),
            401 => Err(Setback::Failed(anyhow!("the server refused the token (401): {detail}"))),
            403 => Err(Setback::Forbidden(detail.clone())),
            413 => Err(Setback::TooLarge),
            _ => Err(Setback::Failed(odd())),
        }
    }

    /// For an import, whose input is still there to be read again, so that it needs no spool.
    pub fn post_all<'a>(
        &self,
        reports: impl Iterator<Item = &'a Scrubbed<Report>>,
        deadline: Instant,
    ) -> Result<Reply, Setback> {
        let reports: Vec<&Report> = reports.map(|report| &**report).collect();
        self.post(
            &serde_json::to_vec(&reports).map_err(|error| Setback::Failed(error.into()))?,
            deadline,
        )
    }

    /// Sends a report that is incomplete, so that the token is tried and nothing is stored.
    pub fn try_token(&self, cluster: &str, deadline: Instant) -> Result<()> {
        self.post(&serde_json::to_vec(&[serde_json::json!({ "cluster": cluster })])?, deadline)?;
        Ok(())
    }

    pub fn beat(&self, heartbeat: &Scrubbed<Heartbeat>, timeout: Duration) -> Result<Pace> {
        let url = format!("{}heartbeats", self.api);
        let mut response = self.send(&url, &serde_json::to_vec(&**heartbeat)?, timeout)?;
        check_not_busy(&response)?;
        let answer = response.body_mut().read_to_vec()?;
        serde_json::from_slice(&answer).map_err(|_| {
            let Reply { detail, .. } = serde_json::from_slice(&answer).unwrap_or_default();
            anyhow!("{url} answered {}. {detail}", response.status().as_u16())
        })
    }

    /// Sends a report for which the spool has no place.
    pub fn post_unspooled(&self, report: &Scrubbed<Report>) -> Result<()> {
        let report = Report { clock_now: Some(chrono::Utc::now()), ..Report::clone(report) };
        self.post(&serde_json::to_vec(&[report])?, Instant::now() + REQUEST_TIMEOUT)?;
        Ok(())
    }
}

/// About `back_off`, unless the server has asked for longer.
pub fn pause_after(error: &anyhow::Error, back_off: Duration) -> Duration {
    match error.downcast_ref() {
        Some(&Setback::Busy(pause)) => pause.max(pause::about(back_off)),
        _ => pause::about(back_off),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agents_stay_away_as_long_as_asked_and_come_back_apart() {
        let wait = |_| {
            let busy = Setback::Busy(pause::at_least(Duration::from_secs(5)));
            pause_after(&busy.into(), Duration::from_secs(1)).as_secs()
        };
        let seconds: std::collections::BTreeSet<_> = (0..1000).map(wait).collect();
        assert_eq!(Vec::from_iter(seconds), [5, 6, 7, 8, 9]);
    }
}
