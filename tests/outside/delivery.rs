//! Delivery to a real Alertmanager and a real SMTP server.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::service::{Service, free_address};
use crate::support::alerting::RULE;
use crate::support::receiver::Receiver;
use crate::support::{PROGRAM, Server, eventually};

fn alertmanager(address: SocketAddr, pager: &Receiver, folder: &Path) -> Service {
    let config = json!({
        "route": {"receiver": "pager", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "pager", "webhook_configs": [{"url": pager.url}]}],
    });
    fs::write(folder.join("config.yml"), config.to_string()).unwrap();
    let mut command = Command::new("prometheus-alertmanager");
    command.args(["--config.file=config.yml", "--storage.path=data", "--cluster.listen-address="]);
    Service::start(command.arg(format!("--web.listen-address={address}")), address, folder)
}

#[test]
fn alertmanager_gets_an_alert_when_it_comes_up_and_again_when_it_has_forgotten() {
    let (folder, pager) = (tempfile::tempdir().unwrap(), Receiver::start());
    let address = free_address("127.0.0.71");
    let server = Server::with_config(format!(
        "{RULE}[[channel]]\nname = 'am'\nkind = 'alertmanager'\nurl = 'http://{address}'\n\
         labels = {{ severity = 'page' }}"
    ));
    server.break_rule("alpha");
    let alert = server.alert_when("", |alert| alert["deliveries"][0]["error"].is_string());
    assert!(alert["deliveries"][0]["error"].as_str().unwrap().contains("refused"), "{alert}");

    let running = alertmanager(address, &pager, folder.path());
    let paged = |number| -> Value { pager.request(number).json["alerts"][0].clone() };
    let labels = json!({
        "alertname": "Launchwatch", "alert_id": "1", "cluster": "alpha", "kind": "rule",
        "severity": "page",
    });
    assert_eq!((&paged(0)["labels"], &paged(0)["status"]), (&labels, &json!("firing")));
    assert_eq!(paged(0)["annotations"]["summary"], alert["title"]);
    assert_eq!(paged(0)["generatorURL"], format!("{}/alerts/1", server.url));

    // It keeps alerts only in memory, so only our repeat can page again.
    drop(running);
    let _running =
        alertmanager(address, &pager, tempfile::tempdir_in(&folder).unwrap().keep().as_path());
    assert_eq!((&paged(1)["labels"], &paged(1)["status"]), (&labels, &json!("firing")));

    server.mend_rule("alpha");
    assert_eq!((&paged(2)["labels"], &paged(2)["status"]), (&labels, &json!("resolved")));
    assert_eq!(server.call("POST", "channels/am/test", json!({})).status, 204);
    assert_eq!(paged(3)["labels"]["alertname"], "LaunchwatchTest");
}

fn smtp_server(address: SocketAddr, options: &[&str], folder: &Path) -> Service {
    let mut command = Command::new("aiosmtpd");
    command.args(["--nosetuid", "--listen", &address.to_string()]).args(options);
    Service::start(command.args(["--class", "aiosmtpd.handlers.Mailbox", "mail"]), address, folder)
}

/// Waits for the mail that holds this text, and returns it with its lines unfolded.
fn mail_with(text: &str, folder: &Path) -> String {
    let mut found = None;
    eventually(&format!("a mail holds {text:?}"), || {
        let files = fs::read_dir(folder.join("mail/new")).unwrap();
        let mails = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
        let mut mails = mails.map(|mail| mail.replace("\n ", " ").replace("=\n", ""));
        found = mails.find(|mail| mail.contains(text));
        found.is_some()
    });
    found.unwrap()
}

fn email_channel(url: &str) -> String {
    format!(
        "[[channel]]\nname = 'mail'\nkind = 'email'\nurl = '{url}'\n\
         from = 'launchwatch <watch@hpc.example>'\nto = ['ops@hpc.example', 'duty@hpc.example']\n"
    )
}

#[test]
fn mail_is_threaded_and_a_report_cannot_add_a_header() {
    let (folder, address) = (tempfile::tempdir().unwrap(), free_address("127.0.0.72"));
    let _smtp = smtp_server(address, &[], folder.path());
    let server =
        Server::with_config(RULE.to_owned() + &email_channel(&format!("smtp://{address}")));
    let cluster = "alpha\r\nBcc: outsider";
    server.break_rule(cluster);
    let firing = mail_with("Subject: [launchwatch] Firing on alpha Bcc: outsider", folder.path());
    assert!(!firing.contains("\nBcc"), "{firing}");
    for part in [
        "X-RcptTo: ops@hpc.example, duty@hpc.example\n",
        "Affected: 1 job of 1 user",
        &format!("{}/alerts/1", server.url),
    ] {
        assert!(firing.contains(part), "{part:?} is not in {firing}");
    }
    server.mend_rule(cluster);
    let id = firing.lines().find_map(|line| line.strip_prefix("Message-ID: ")).unwrap();
    let resolved = mail_with("Subject: [launchwatch] Resolved", folder.path());
    assert!(resolved.contains(&format!("In-Reply-To: {id}")), "{resolved}");
}

#[test]
fn mail_is_encrypted_only_to_a_server_whose_certificate_is_trusted() {
    for (scheme, cert, key) in
        [("smtp", "--tlscert", "--tlskey"), ("smtps", "--smtpscert", "--smtpskey")]
    {
        let (folder, address) = (tempfile::tempdir().unwrap(), free_address("127.0.0.73"));
        let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=mail -keyout key -out cert \
                       -addext subjectAltName=IP:127.0.0.73 -addext basicConstraints=CA:FALSE";
        let made = Command::new("openssl").args(request.split(' ')).current_dir(&folder).output();
        assert!(made.unwrap().status.success());
        let _smtp = smtp_server(address, &[cert, "cert", key, "key"], folder.path());
        let config = email_channel(&format!("{scheme}://{address}")) + "starttls = true";
        fs::write(folder.path().join("config.toml"), config).unwrap();

        let mut command = Command::new(PROGRAM);
        command.args(["channel", "test", "mail", "--config", "config.toml"]).current_dir(&folder);
        let refusal = String::from_utf8(command.output().unwrap().stderr).unwrap();
        assert!(refusal.contains("not delivered") && refusal.contains("certificate"), "{refusal}");
        let trusting = command.env("SSL_CERT_FILE", "cert").output().unwrap();
        assert!(trusting.status.success(), "{trusting:?}");
        mail_with("Test from launchwatch", folder.path());
    }
}
