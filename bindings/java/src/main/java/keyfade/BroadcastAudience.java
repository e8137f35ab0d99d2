package keyfade;

/** A set of a group's members. Each method changes it, and returns it. */
public final class BroadcastAudience extends NativeObject {
    /** Makes an empty audience. */
    public BroadcastAudience() {
        super(Native.audienceNew());
    }

    /** Adds a numbered user. */
    public BroadcastAudience add(long user) {
        return add(user, user);
    }

    /** Adds the users from {@code first} to {@code last}, both included. */
    public BroadcastAudience add(long first, long last) {
        Native.audienceAdd(this, first, last);
        return this;
    }

    /** Adds a named user. */
    public BroadcastAudience add(String name) {
        Native.audienceAddName(this, name);
        return this;
    }

    /** Takes out a numbered user. It is an error if that user was never added. */
    public BroadcastAudience remove(long user) {
        return remove(user, user);
    }

    /**
     * Takes out the users from {@code first} to {@code last}, both included. It is an error if none
     * of them was ever added.
     */
    public BroadcastAudience remove(long first, long last) {
        Native.audienceRemove(this, first, last);
        return this;
    }

    /** Takes out a named user. It is an error if the name was never added. */
    public BroadcastAudience remove(String name) {
        Native.audienceRemoveName(this, name);
        return this;
    }
}
