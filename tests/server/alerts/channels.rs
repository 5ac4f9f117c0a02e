//! What each kind of channel is sent, and how channels are set up.

use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;

use crate::support::alerting::{RULE, each};
use crate::support::receiver::{Receiver, SECRET_PATH};
use crate::support::{PROGRAM, Server, launch};

const KEY: [u8; 32] = [7; 32];

/// Whether `launchwatch channel test` succeeded, and what it printed.
fn try_channels(config: &str, files: &[(&str, &str)]) -> (bool, String) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files.iter().chain(&[("config.toml", config)]) {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let mut command = Command::new(PROGRAM);
    command.args(["channel", "test", "--config"]).arg(folder.path().join("config.toml"));
    let output = command.output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_test_message_is_signed_with_a_secret_from_a_file() {
    let hook = Receiver::answering(&["200 OK", "503 Service Unavailable"]);
    let config = "[[channel]]\nname = 'a'\nkind = 'webhook'\nurl_file = 'url'\nsecret_file = 'key'";
    let key = format!("\u{feff}whsec_{}\r\n", BASE64_STANDARD.encode(KEY));
    let files = [("url", hook.url.as_str()), ("key", &key)];
    assert_eq!(try_channels(config, &files), (true, "a: delivered\n".into()));

    let request = hook.request(0);
    let [id, time] = ["webhook-id", "webhook-timestamp"].map(|name| &request.headers[name]);
    let signature = request.headers["webhook-signature"].strip_prefix("v1,").unwrap();
    let signer = Hmac::<sha2::Sha256>::new_from_slice(&KEY).unwrap();
    let signer = signer.chain_update(format!("{id}.{time}.{}", request.text));
    signer.verify_slice(&BASE64_STANDARD.decode(signature).unwrap()).unwrap();
    assert_eq!(request.json["type"], "alert.test");

    let refused = "a: not delivered: the receiver answered 503 Service Unavailable\n";
    assert_eq!(try_channels(config, &files), (false, refused.into()));
}

#[test]
fn a_mistake_in_a_channel_or_rule_is_named_without_the_secret() {
    let hook = Receiver::start();
    let channel = |kind| hook.channel("ops", kind);
    for (config, cause) in [
        (channel("slack").replace("hush'", "hush"), "line 5"),
        (channel("slack").replace("url", "uri"), "unknown key `uri`"),
        (channel("slack").replace("http://", ""), "url is not a URL"),
        (channel("slack").replace("http", "ftp"), "must begin with http"),
        (channel("slack") + "url_file = 'f'", "not both"),
        (channel("slack") + "to = ['a@b.example']", "a slack channel takes no to"),
        (channel("slack") + "kinds = ['user']", "kinds cannot be `user`"),
        (channel("slack") + &channel("teams"), "two channels are named \"ops\""),
        (channel("webhook") + "secret = 'hush'", "openssl rand"),
        (channel("webhook") + "secret_file = 'absent'", "cannot read"),
        (channel("email") + "from = 'a@b.example'\nto = ['c@b.example']", "must be smtp://"),
        (channel("alertmanager") + "labels = { kind = 'x' }", "set by launchwatch"),
        (RULE.replace("0.5", "50"), "0.2 for 20%"),
        (format!("{RULE}filter = 'colour=red'"), "colour: unknown key"),
    ] {
        let (worked, said) = try_channels(&config, &[]);
        assert!(!worked && said.contains(cause) && !said.contains("hush"), "{config}\n{said}");
    }
    assert!(hook.received().is_empty());
}

#[test]
fn messages_are_routed_name_nobody_and_keep_users_text_as_text() {
    let [hook, named, slack, teams, other] = std::array::from_fn(|_| Receiver::start());
    let server = Server::with_config(
        [
            format!("public_url = 'https://hpc.example/watch'\n{RULE}"),
            hook.channel("hook", "webhook"),
            named.channel("named", "webhook") + "user_names = true\nclusters = ['alpha']",
            slack.channel("slack", "slack") + "kinds = ['rule', 'stack']",
            teams.channel("teams", "teams"),
            other.channel("beta", "webhook") + "clusters = ['beta']",
            other.channel("hardware", "webhook") + "kinds = ['node']",
        ]
        .concat(),
    );
    let error = "slurmstepd: error: execve(): /home/bob/ann/<!channel>&[a](b): Permission denied \
                 /global/homes/l/lwei/a /u/dev /dev/shm/b";
    server
        .push(&[launch("dev", json!({"user": "dev"})), launch("error", json!({"user": "error"}))]);
    server.push_steps(0..2, json!({"outcome": "failed", "output": error}));
    let told = each(&server.alert_in("firing", "")["deliveries"], "channel");
    assert_eq!(told, json!(["hook", "named", "slack", "teams"]));
    let masked = error.replace("bob/ann", "USER/USER").replace("lwei/a /u/dev", "NAME/a /u/USER");

    let body = hook.request(0).json;
    assert_eq!(body["link"], "https://hpc.example/watch/alerts/1");
    assert_eq!(body["data"]["error_line"], masked);
    let data = &named.request(0).json["data"];
    assert_eq!((&data["error_line"], &data["users"]), (&json!(error), &json!(["ann"])));

    let message = slack.request(0);
    assert!(message.text.contains("&lt;!channel&gt;&amp;[a](b)") && !message.text.contains("<!"));
    assert_eq!(message.json["blocks"][2]["text"]["type"], "plain_text");
    let card = &teams.request(0).json["attachments"][0]["content"];
    let run = &card["body"][4]["inlines"][1];
    assert_eq!((&run["type"], &run["text"]), (&json!("TextRun"), &json!(masked)));
    assert_eq!(card["actions"][0]["url"], body["link"]);
    for text in [&hook, &slack, &teams].map(|receiver| receiver.request(0).text) {
        assert!(!text.replace("channel", "").contains("ann") && !text.contains("bob"), "{text}");
    }

    assert_eq!(server.call("POST", "channels/beta/test", json!({})).status, 204);
    assert_eq!(other.types(), ["alert.test"]);
    assert!(!server.get("channels").to_string().contains(SECRET_PATH));
}
