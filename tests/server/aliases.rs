//! Hiding user names from viewers.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Server, launch};

const VIEWS: [&str; 7] = [
    "/api/v1/launches",
    "/api/v1/launches?format=csv",
    "/api/v1/launches?format=ndjson",
    "/api/v1/launches/alpha/before",
    "/api/v1/matrix?rows=user&columns=cluster",
    "/launches",
    "/launches/alpha/after",
];

#[test]
fn viewers_see_aliases_and_administrators_names() {
    let mut server = Server::start();
    let viewer = server.run(&["token", "create", "staff", "--role", "viewer"]);
    let of_rosalind = |id| {
        let fields = json!({
            "user": "rosalind", "outcome": "failed", "launcher_args": "-o /home/rosalind/out",
            "settings": {"OMPI_MCA_orte_tmpdir_base": "/scratch/rosalind"},
            "output": "slurmstepd: error: execve(): /home/rosalind/app: No such file or directory",
        });
        launch(id, fields)
    };
    let restart = |server: &mut Server, config: &str| {
        server.stop(Signal::TERM);
        server.setup.config = config.into();
        server.resume();
    };
    server.push(&[of_rosalind("before"), launch("other", json!({"user": "maurice"}))]);
    let original = server.get("launches/alpha/before");
    restart(&mut server, "hide_user_names = true");
    server.push(&[of_rosalind("after")]);

    for path in VIEWS {
        let seen = server.send_as(&viewer, "GET", path, b"");
        assert_eq!(seen.status, 200, "{path}");
        assert!(!seen.text.contains("rosalind"), "{path}: {}", seen.text);
        assert!(server.fetch(path).text.contains("rosalind"), "{path}");
    }
    let as_viewer = |server: &Server, endpoint: &str| {
        server.send_as(&viewer, "GET", &format!("/api/v1/{endpoint}"), b"").json()
    };
    let alias = as_viewer(&server, "launches/alpha/before")["user"].as_str().unwrap().to_owned();
    assert_eq!(as_viewer(&server, &format!("summary?user={alias}"))["launches"], 2);
    assert_eq!(as_viewer(&server, "summary?user=rosalind")["launches"], 0);
    assert_eq!(server.get("summary?user=rosalind")["launches"], 2);
    assert_eq!(server.get("launches/alpha/before"), original);

    let output = "srun: error: cannot link /u/dev/a to /dev/shm/b";
    server.push(&[launch("dev", json!({"user": "dev", "outcome": "failed", "output": output}))]);
    let seen = as_viewer(&server, "launches/alpha/dev");
    let hidden = output.replace("/u/dev", &format!("/u/{}", seen["user"].as_str().unwrap()));
    assert_eq!(seen["output"], hidden);

    restart(&mut server, "");
    assert_eq!(as_viewer(&server, "launches/alpha/dev")["output"], output);
    assert_eq!(as_viewer(&server, "launches/alpha/before"), original);
    assert_eq!(as_viewer(&server, "summary?user=rosalind")["launches"], 2);
}
