//! The options and commands for the next steps that library errors suggest.
//!
//! Each hint continues the sentence with which the library's message ends.

use keyfade_file::Remedy;

/// The error's message, followed by the option or command for its next step.
pub(crate) fn describe(error: &keyfade_file::Error) -> String {
    format!("{error}{}", error.remedy().map_or("", hint))
}

pub(crate) fn hint(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::NameColumn => "; name the members' heading with --column",
        Remedy::NameExceptionsColumn => "; name the members' heading with --except-column",
        Remedy::AllowUnknown => "; correct that, or add --allow-unknown if it is expected",
        Remedy::ListMembers => " with --members",
        Remedy::ForceOutput => "; name another file, or add --force to replace it",
        Remedy::ChooseToForget => " (use -o, or say --forget or --keep)",
        Remedy::DecryptAndForget => "; use `keyfade decrypt`",
        Remedy::ReadRecipientsFile => ", and a file of them takes -R",
        Remedy::EncryptToName => ", with --authority and --to",
        Remedy::FetchKey => ", as with `keyfade authority fetch`",
        Remedy::NameMemberKey => " with -i",
        Remedy::IssueMemberKey => " with `keyfade authority issue`",
        Remedy::IssueUserKey => " with `keyfade group issue`",
        Remedy::NameKeyDirectory => ", which `keyfade keygen` made",
        Remedy::WriteToFile => " with -o",
        Remedy::UseArmor => " (--armor)",
        Remedy::DecryptWithGroup => " (`keyfade decrypt --group group.pub`)",
        Remedy::DecryptWithoutGroup => ", without --group",
        Remedy::Reinstate => ", with `keyfade group revoke --undo`",
        Remedy::CompareSchemes => ", and `keyfade plan group` compares their sizes",
        Remedy::RestoreBackup => ", with `keyfade restore`",
        Remedy::ApplyJournal => ", with `keyfade forget --journal`",
        Remedy::DropBackup => " with `keyfade backup --drop`",
        Remedy::AllowLeavers => " with --max-leavers",
        _ => "",
    }
}

#[cfg(feature = "authority")]
pub(crate) fn authority_hint(remedy: keyfade_authority::Remedy) -> &'static str {
    use keyfade_authority::Remedy;
    match remedy {
        Remedy::GiveCredential => " (--credential or --invitation)",
        Remedy::Reinstate => ", with `keyfade authority revoke --undo`",
        Remedy::ReplaceRegister => " by `keyfade authority init --lost-register`",
        Remedy::AcceptRegister => " with `keyfade authority init -o DIR --restored-register`",
        Remedy::ListMembers => "; `keyfade authority list` shows who is",
        Remedy::File(remedy) => hint(remedy),
        _ => "",
    }
}
