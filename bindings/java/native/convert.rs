//! Arguments, results and errors between Java and Rust.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jni::errors::ThrowRuntimeExAndDefault;
use jni::objects::{Global, JByteArray, JClass, JObject, JObjectArray, JString, JThrowable};
use jni::sys::{jboolean, jdouble, jlong};
use jni::{Env, EnvUnowned, JValue, jni_sig, jni_str};
use keyfade_bindings::handles::{self, Handle, Object};
use keyfade_bindings::{Encapsulation, Error, Exported, Kind, Result, SharedSecret, call};
use zeroize::Zeroizing;

pub(crate) trait FromJava: Sized {
    type Java<'local>;
    fn from_java(env: &mut Env, value: Self::Java<'_>, name: &str) -> Result<Self>;
}

pub(crate) trait IntoJava {
    type Java<'local>: Default;
    fn into_java<'local>(self, env: &mut Env<'local>) -> Result<Self::Java<'local>>;
}

/// The body of every native method. An error is thrown as a `KeyfadeException`, or a connection's as an
/// `IOException`.
pub(crate) fn run<'local, T: IntoJava>(
    mut env: EnvUnowned<'local>,
    work: impl FnOnce(&mut Env<'local>) -> Result<T>,
) -> T::Java<'local> {
    let outcome = env.with_env(|env| match call(|| work(env)?.into_java(env)) {
        Ok(value) => Ok(value),
        Err(error) => throw(env, &error).map(|()| Default::default()),
    });
    outcome.resolve::<ThrowRuntimeExAndDefault>()
}

/// If Java has an exception pending, such as `OutOfMemoryError`, this fails and that one stands.
fn throw(env: &mut Env, error: &Error) -> jni::errors::Result<()> {
    let message = env.new_string(&error.message)?;
    let checked = match error.kind {
        Kind::NotDelivered => Some(jni_str!("keyfade/NotDeliveredException")),
        Kind::DeliveryUnknown => Some(jni_str!("keyfade/DeliveryUnknownException")),
        _ => error.timed_out.then_some(jni_str!("java/net/SocketTimeoutException")),
    };
    let exception = match checked {
        Some(class) => {
            env.new_object(class, jni_sig!("(Ljava/lang/String;)V"), &[JValue::Object(&message)])?
        }
        None => env.new_object(
            jni_str!("keyfade/KeyfadeException"),
            jni_sig!("(ILjava/lang/String;)V"),
            &[JValue::Int(error.kind.exit_code().into()), JValue::Object(&message)],
        )?,
    };
    let exception = env.cast_local::<JThrowable>(exception)?;
    env.throw(exception)
}

fn refuse_null(value: &JObject, name: &str) -> Result<()> {
    (!value.is_null()).then_some(()).ok_or_else(|| Error::usage(format_args!("{name} is null")))
}

impl FromJava for u64 {
    type Java<'local> = jlong;
    fn from_java(_: &mut Env, value: jlong, name: &str) -> Result<Self> {
        value.try_into().map_err(|_| Error::usage(format_args!("{name} is negative: {value}")))
    }
}

impl FromJava for f64 {
    type Java<'local> = jdouble;
    fn from_java(_: &mut Env, value: jdouble, _: &str) -> Result<Self> {
        Ok(value)
    }
}

impl FromJava for bool {
    type Java<'local> = jboolean;
    fn from_java(_: &mut Env, value: jboolean, _: &str) -> Result<Self> {
        Ok(value)
    }
}

/// Milliseconds, where zero means no limit.
impl FromJava for Option<Duration> {
    type Java<'local> = jlong;
    fn from_java(env: &mut Env, value: jlong, name: &str) -> Result<Self> {
        Ok(Some(Duration::from_millis(u64::from_java(env, value, name)?))
            .filter(|it| !it.is_zero()))
    }
}

impl FromJava for Option<String> {
    type Java<'local> = JString<'local>;
    fn from_java(env: &mut Env, value: JString, name: &str) -> Result<Self> {
        (!value.is_null()).then(|| String::from_java(env, value, name)).transpose()
    }
}

impl FromJava for String {
    type Java<'local> = JString<'local>;
    fn from_java(env: &mut Env, value: JString, name: &str) -> Result<Self> {
        refuse_null(&value, name)?;
        value.try_to_string(env).map_err(Error::other)
    }
}

impl FromJava for Vec<String> {
    type Java<'local> = JObjectArray<'local, JString<'local>>;
    fn from_java(env: &mut Env, value: Self::Java<'_>, name: &str) -> Result<Self> {
        refuse_null(&value, name)?;
        let len = value.len(env).map_err(Error::other)?;
        let element = |index| {
            let element = value.get_element(env, index).map_err(Error::other)?;
            refuse_null(&element, "an element")?;
            let text = element.try_to_string(env).map_err(Error::other);
            env.delete_local_ref(element);
            text
        };
        (0..len).map(element).collect()
    }
}

impl FromJava for Vec<u8> {
    type Java<'local> = JByteArray<'local>;
    fn from_java(env: &mut Env, value: JByteArray, name: &str) -> Result<Self> {
        refuse_null(&value, name)?;
        env.convert_byte_array(&value).map_err(Error::other)
    }
}

impl FromJava for Exported {
    type Java<'local> = JByteArray<'local>;
    fn from_java(env: &mut Env, value: JByteArray, name: &str) -> Result<Self> {
        Vec::from_java(env, value, name).map(Zeroizing::new)
    }
}

/// The object itself is passed, not its number, so that its cleaner cannot run during the lookup.
impl<T: Object> FromJava for Arc<T> {
    type Java<'local> = JObject<'local>;
    fn from_java(env: &mut Env, value: JObject, name: &str) -> Result<Self> {
        refuse_null(&value, name)?;
        let handle = env.get_field(&value, jni_str!("handle"), jni_sig!("J")).and_then(|it| it.j());
        handles::get(handle.map_err(Error::other)? as usize)
    }
}

impl IntoJava for () {
    type Java<'local> = ();
    fn into_java(self, _: &mut Env) -> Result<()> {
        Ok(())
    }
}

impl IntoJava for Vec<u8> {
    type Java<'local> = JByteArray<'local>;
    fn into_java<'local>(self, env: &mut Env<'local>) -> Result<JByteArray<'local>> {
        env.byte_array_from_slice(&self).map_err(Error::other)
    }
}

impl IntoJava for Exported {
    type Java<'local> = JByteArray<'local>;
    fn into_java<'local>(self, env: &mut Env<'local>) -> Result<JByteArray<'local>> {
        env.byte_array_from_slice(&self).map_err(Error::other)
    }
}

impl IntoJava for SharedSecret {
    type Java<'local> = JByteArray<'local>;
    fn into_java<'local>(self, env: &mut Env<'local>) -> Result<JByteArray<'local>> {
        env.byte_array_from_slice(self.as_bytes()).map_err(Error::other)
    }
}

impl IntoJava for Encapsulation {
    type Java<'local> = JObject<'local>;
    fn into_java<'local>(self, env: &mut Env<'local>) -> Result<JObject<'local>> {
        // Finding a class by name runs Java code, and would cost more than all the rest.
        static CLASS: OnceLock<Global<JClass<'static>>> = OnceLock::new();
        let class = match CLASS.get() {
            Some(class) => class,
            None => {
                let found = env.find_class(jni_str!("keyfade/Encapsulation"));
                let kept =
                    found.and_then(|class| env.new_global_ref(class)).map_err(Error::other)?;
                CLASS.get_or_init(|| kept)
            }
        };
        let (ciphertext, secret) = (self.0.into_java(env)?, self.1.into_java(env)?);
        let parts = [JValue::Object(&ciphertext), JValue::Object(&secret)];
        env.new_object(class, jni_sig!("([B[B)V"), &parts).map_err(Error::other)
    }
}

impl IntoJava for Handle {
    type Java<'local> = jlong;
    fn into_java(self, _: &mut Env) -> Result<jlong> {
        Ok(self as jlong)
    }
}
