//! The list of commands, and the exit status of each.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::{
    Outcome, admin, batch, bench, completions, custody, devices, keys, load, log, note, psi,
    redact, serve, signatures,
};

/// Signs and verifies in bulk on GPUs, and on the CPU without one.
#[derive(Parser)]
#[command(name = "warpseal", version, after_help = EXIT_STATUS)]
enum Command {
    /// Make a private key
    Keygen(keys::Keygen),
    /// Print the public key of a key file or certificate
    Pubkey(keys::Pubkey),
    /// Sign a file, as `openssl dgst -sign` does
    Sign(signatures::Sign),
    /// Check a file's signature
    Verify(signatures::Verify),
    /// Run an operation on each row of a CSV or JSON Lines file
    Batch(batch::Batch),
    /// Find the lines that two parties both have, and show each other no others
    Psi(psi::Psi),
    /// Make a store and its configuration, and print the first token
    Init(admin::Init),
    /// Run a signing server
    Serve(serve::Serve),
    /// Manage a tenant's stored keys
    Key(admin::Keys),
    /// Manage tenants
    Tenant(admin::Tenants),
    /// Manage tokens, and the client certificates that stand for them
    Token(admin::Tokens),
    /// Manage the roles under which programs log in
    Role(admin::Roles),
    /// Manage the secret ids of AppRoles
    SecretId(admin::SecretIds),
    /// List who may use a key
    Review(admin::Review),
    /// Write an encrypted backup of a store
    Backup(admin::Backup),
    /// Add to a store what a backup holds
    Restore(admin::Restore),
    /// Copy the keys of a Vault's Transit engine to a server, with all their versions
    Migrate(admin::Migrate),
    /// Change a store's master key
    MasterKey(admin::MasterKey),
    /// Check audit logs
    Audit(admin::Audit),
    /// List the GPUs
    Devices(devices::Devices),
    /// Check the CPU tier and every GPU against known answers and each other
    Selftest(devices::Selftest),
    /// Put a server under load, and check its replies
    Load(load::Load),
    /// Measure this machine
    Bench(bench::Bench),
    #[command(hide = true)]
    BenchEcho(bench::echo::Echo),
    #[command(hide = true)]
    Pkcs11Call(custody::Pkcs11Call),
    /// Print a script that completes these commands in a shell
    Completions(completions::Completions),
}

const EXIT_STATUS: &str = "Exit status: 0 all done and valid; 1 a signature was invalid, or a row \
    or a test failed; 2 wrong usage or unreadable input.";

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let command = Command::try_parse().unwrap_or_else(|error| {
        let (text, safe) = (error.to_string(), redact::without_secrets(&error.to_string()));
        if error.use_stderr() && safe != text {
            note!("{}", safe.trim_end());
            std::process::exit(error.exit_code());
        }
        error.exit()
    });
    // A server's configuration has a say in its log.
    if !matches!(command, Command::Serve(_)) {
        log::start();
    }
    let outcome =
        run(command).and_then(|outcome| Ok(std::io::stdout().flush().map(|()| outcome)?));
    match outcome {
        Ok(Outcome::Done) => ExitCode::SUCCESS,
        Ok(Outcome::Failed) => ExitCode::from(1),
        Err(error) => {
            let kind = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
            if kind != Some(ErrorKind::BrokenPipe) {
                note!("error: {}", redact::without_secrets(&format!("{error:#}")));
            }
            ExitCode::from(2)
        }
    }
}

fn run(command: Command) -> anyhow::Result<Outcome> {
    // The others hold no user's key, and profilers need to attach to them.
    if !matches!(command, Command::Selftest(_) | Command::Load(_) | Command::Bench(_)) {
        warpseal_cpu::forbid_core_dumps()?;
    }
    match command {
        Command::Keygen(command) => command.run(),
        Command::Pubkey(command) => command.run(),
        Command::Sign(command) => command.run(),
        Command::Verify(command) => command.run(),
        Command::Batch(command) => command.run(),
        Command::Psi(command) => command.run(),
        Command::Init(command) => command.run(),
        Command::Serve(command) => command.run(),
        Command::Key(command) => command.run(),
        Command::Tenant(command) => command.run(),
        Command::Token(command) => command.run(),
        Command::Role(command) => command.run(),
        Command::SecretId(command) => command.run(),
        Command::Review(command) => command.run(),
        Command::Backup(command) => command.run(),
        Command::Restore(command) => command.run(),
        Command::Migrate(command) => command.run(),
        Command::MasterKey(command) => command.run(),
        Command::Audit(command) => command.run(),
        Command::Devices(command) => command.run(),
        Command::Selftest(command) => command.run(),
        Command::Load(command) => command.run(),
        Command::Bench(command) => command.run(),
        Command::BenchEcho(command) => command.run(),
        Command::Pkcs11Call(command) => command.run(),
        Command::Completions(command) => command.run(Command::command()),
    }
}
