use crate::{Folder, run};

#[test]
fn bash_completes_commands_and_flags() {
    let folder = Folder::new();
    let script = folder.warpseal("completions bash").ok();
    let complete = |words: &str| {
        let ask = format!(
            "COMP_WORDS=(warpseal {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _warpseal warpseal ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        run(folder.command("bash", ""), format!("{script}\n{ask}").as_bytes()).ok()
    };
    assert_eq!(complete("bat"), "batch\n");
    assert_eq!(complete("batch sign --esc"), "--escape-formulas\n");
}

#[test]
fn other_shells_get_a_script_or_the_list_of_shells() {
    let folder = Folder::new();
    for shell in ["zsh", "fish", "elvish", "PowerShell"] {
        assert!(folder.warpseal(&format!("completions {shell}")).ok().contains("escape-formulas"));
    }
    folder.warpseal("completions csh").refused("bash");
}
