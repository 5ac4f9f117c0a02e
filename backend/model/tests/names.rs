use launchwatch_model::explain::Catalogue;
use launchwatch_model::names::{Hidden, Users, rename};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const ALIAS: &str = "user-3f9a2c61d07b";
/// Names that are also a folder or a word of the stack's.
const AWKWARD: [&str; 8] = ["dev", "lib", "tmp", "slurm", "error", "usr", "file", "grace"];

fn hidden(users: &[&str], text: &str) -> String {
    let stand_in = |_: &str, kind| if kind == Hidden::User { "USER" } else { "NAME" }.to_owned();
    Users::new(users.iter().copied()).hide(text, stand_in)
}

#[test]
fn a_path_keeps_only_what_is_known_to_be_harmless() {
    for (text, left) in [
        ("/u/tnguyen/a", "/u/USER/a"),
        ("/global/homes/l/lwei/a", "/global/homes/l/NAME/a"),
        ("/work2/09999/okafor/thesis.dat.", "/work2/09999/NAME/NAME."),
        ("open '/home2/bob/lib/libz.so.1': no", "open '/home2/USER/lib/libz.so.1': no"),
        ("/p/gpfs1/mark/bin /home/user1 /u/20481234", "/p/gpfs1/USER/bin /home/USER /u/USER"),
        ("/vast/mark.hall/openmpi-5.0.3/lib", "/NAME/NAME/openmpi-5.0.3/lib"),
        ("/var/tmp/mark /usr/people/mark", "/var/tmp/USER /usr/people/USER"),
        ("/tmp/ompi.okafor_3/pid.71", "/tmp/ompi.NAME_3/NAME"),
        ("../../okafor/bin:/cb/müller/", "../../NAME/bin:/NAME/NAME/"),
        ("~bob/x bob@cn01 User: bob", "~USER/x USER@cn01 User: USER"),
    ] {
        assert_eq!(hidden(&[], text), left);
    }
}

#[test]
fn a_known_user_goes_wherever_the_name_can_be_a_person_s() {
    for (text, left) in [
        ("ann@cn01: denied for ann-lee", "USER@cn01: denied for USER"),
        ("ANN cannot run as root, announce ann_job", "USER cannot run as root, announce USER_job"),
        ("slurm 1.0~rc1 in /tmp/ompi.ann_3", "slurm 1.0~rc1 in /tmp/ompi.USER_3"),
    ] {
        assert_eq!(hidden(&["ann", "ann-lee", "slurm", "root", ""], text), left);
    }
    for name in AWKWARD {
        for form in [
            "/home/NAME/a",
            "/work2/09999/NAME",
            "/global/homes/l/NAME/a",
            "/dev/shm/NAME",
            "/var/tmp/NAME",
            "/tmp/ompi.NAME_3",
            "see ~NAME",
            "NAME@cn01: Permission denied",
            "denied to user NAME here",
        ] {
            let text = form.replace("NAME", name);
            assert_eq!(
                hidden(&[name], &text).replace("NAME", "USER"),
                form.replace("NAME", "USER")
            );
            assert_eq!(rename(&text, name, ALIAS), form.replace("NAME", ALIAS));
        }
    }
    assert_eq!(rename("grace_run", "grace", ALIAS), format!("{ALIAS}_run"));
}

#[test]
fn evidence_stays_whatever_the_users_are_called() {
    for text in [
        "/dev/shm/b /tmp /var/tmp/ /usr/lib64/libpmix.so.2 /opt/openmpi/5.0.3/lib",
        "/usr/lib/x86_64-linux-gnu/slurm/mpi_pmix.so /etc/slurm/slurm.conf /proc/71/fd/20",
        "/dev/shm/vader_segment.node2.4242.5c990e6e.0 /run/munge/munge.socket.2",
        "/dev/infiniband/uverbs0 /sys/class/net/eth0 mlx5_0:1/IB 10.1.0.0/16",
        "srun: error: slurm_receive_msgs: Input/output error",
        "srun: launch/slurm: mpi/pmix_v4: execve(): ./wave: No such file or directory",
        "PMIX ERROR: ERROR in file ../../src/mca/common/dstore/dstore_base.c at line 234",
        "[mpiexec@cn01] main (lib/utils/sock.c:93): [proxy:0:1@cn02] [prterun-cn01-71@0,1]",
    ] {
        assert_eq!(hidden(&AWKWARD, text), text);
        AWKWARD.iter().for_each(|name| assert_eq!(rename(text, name, ALIAS), text));
    }
}

#[test]
fn the_catalogue_s_advice_stays_whole() {
    for signature in Catalogue::builtin().signatures() {
        for text in [&signature.title, &signature.advice] {
            assert_eq!(&hidden(&[], text), text);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(12), ..Default::default() })]

    #[test]
    fn a_stranger_is_found_below_any_folders(
        folders in "(/(u|home|usr|opt|tmp|lib|l|09999|5\\.0|[a-z]{2,8})){0,4}",
        name in "[a-z]{1,3}zq[a-z]{2,4}[0-9]{0,3}",
        rest in "(/(bin|a|libmpi\\.so|x\\.c))?",
    ) {
        let text = hidden(&[], &format!("cannot open {folders}/{name}{rest}: denied"));
        prop_assert!(!text.contains(&name), "{text}");
    }

    #[test]
    fn renaming_back_gives_the_same_text(
        name in prop::sample::select([&AWKWARD[..], &["ann", "a.b", "é"]].concat()),
        text in "(dev|lib|tmp|error|ann|a\\.b|é|user|home|[-/ ~@=_.:3]){0,16}",
    ) {
        prop_assert_eq!(rename(&rename(&text, name, ALIAS), ALIAS, name), text.clone());
        hidden(&[name], &text);
    }
}
