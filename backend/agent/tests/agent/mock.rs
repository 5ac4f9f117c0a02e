//! Stands in for the server, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

#[derive(Clone, Copy, Default)]
pub enum Mood {
    #[default]
    Storing,
    /// Takes the connection and never answers.
    Silent,
    /// A status line and headers, and a body.
    Answering(&'static str, &'static str),
    /// Answers 429 to one request.
    BusyOnce,
    /// Answers 500 to a request that holds a launch with this exit code.
    ChokingOn(i32),
    /// Answers 403 to reports of any other cluster.
    OnlyFor(&'static str),
}

#[derive(Default)]
pub struct Record {
    pub mood: Mood,
    pub stored: Vec<Value>,
    pub tokens: Vec<String>,
    /// Every byte of every request's body.
    pub bodies: String,
}

pub struct Mock {
    pub url: String,
    pub record: Arc<Mutex<Record>>,
}

impl Mock {
    pub fn start(tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let record = Arc::<Mutex<Record>>::default();
        let shared = record.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (record, tls) = (shared.clone(), tls.clone());
                std::thread::spawn(move || match tls.map(rustls::ServerConnection::new) {
                    Some(tls) => serve(rustls::StreamOwned::new(tls.unwrap(), stream), &record),
                    None => serve(stream, &record),
                });
            }
        });
        Self { url, record }
    }

    pub fn set(&self, mood: Mood) {
        self.record.lock().unwrap().mood = mood;
    }

    /// Every revision, in the order of arrival.
    pub fn stored(&self) -> Vec<Value> {
        self.record.lock().unwrap().stored.clone()
    }
}

fn serve(stream: impl Read + Write, record: &Mutex<Record>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> =
        (&mut stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
    let mut body = vec![0; header("content-length: ")?.parse().ok()?];
    stream.read_exact(&mut body).ok()?;
    assert_eq!(head[0], "POST /api/v1/launches HTTP/1.1");
    let reports: Vec<Value> = serde_json::from_slice(&body).unwrap();

    let mut record = record.lock().unwrap();
    record.bodies += &String::from_utf8_lossy(&body);
    record.tokens.push(header("authorization: Bearer ")?.into());
    let (status, body) = match record.mood {
        Mood::Silent => {
            drop(record);
            return stream.read_to_end(&mut body).ok().map(drop);
        }
        Mood::Answering(status, body) => (status, body.into()),
        Mood::BusyOnce => {
            record.mood = Mood::Storing;
            ("429 Busy\r\nretry-after: 1", "{}".into())
        }
        Mood::ChokingOn(code) if reports.iter().any(|report| report["exit_code"] == code) => {
            ("500 Oops", "{}".into())
        }
        Mood::OnlyFor(cluster) if reports.iter().any(|report| report["cluster"] != cluster) => {
            ("403 Forbidden", json!({"detail": "not for that cluster"}).to_string())
        }
        _ => {
            let check = |report: &Value| launchwatch_model::Report::from_json(&report.to_string());
            let rejected = reports.iter().enumerate().filter_map(|(index, report)| {
                Some(json!({"index": index, "error": check(report).err()?.to_string()}))
            });
            let reply = json!({"stored": reports.len(), "rejected": rejected.collect::<Vec<_>>()});
            record.stored.extend(reports.iter().filter(|report| check(report).is_ok()).cloned());
            ("200 OK", reply.to_string())
        }
    };
    let head = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}", body.len());
    stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()
}
