"""Messages about connections, swarms and this PC's network."""

from app.messages.message import Code


class LinkCode(Code):
    """Why a connection failed. Each stands by itself, or after the peer's name in NetCode.ABOUT_PEER."""

    CLOSED = "The other PC closed the connection."
    SILENT = "The other PC stopped answering."
    UNREACHABLE = "The other PC cannot be reached ({reason})."
    NOT_LISTENING = "The other PC does not accept connections."
    MOVED = "The other PC is no longer at its address."
    HUNG_UP = (
        "The other PC hung up at once. It is in another swarm, is full, or takes no calls from the internet."
    )
    PRIVATE_SWARM = "The other PC is in a private swarm."
    LEFT_SWARM = "The other PC is in the swarm that this PC has left."
    TOO_MANY_PEERS = "This PC has as many peers as it takes."
    ITSELF = "That is this PC itself."
    DUPLICATE_KEY = "The other PC has this PC's identity, so one of the two is taking a new one."
    OTHER_KEY = "The PC at that address has another key than the one that was known there."
    BLOCKED = "The other PC is blocked."
    STAGE_ENDED = "The other PC sent input to a stage that has ended."

    NEWER_PROTOCOL = (
        "The other PC has protocol version {theirs}, and this PC has {ours}: update Potluck on this PC."
    )
    OLDER_PROTOCOL = (
        "The other PC has protocol version {theirs}, and this PC has {ours}: update Potluck on that PC."
    )
    NEWER_ARITHMETIC = (
        "The other PC has arithmetic version {theirs}, and this PC has {ours}: update Potluck on this PC."
    )
    OLDER_ARITHMETIC = (
        "The other PC has arithmetic version {theirs}, and this PC has {ours}: update Potluck on that PC."
    )
    OTHER_KNOWN_ANSWER = (
        "The other PC has another known-answer digest, so one of the two computes wrongly: reinstall Potluck."
    )
    OTHER_SOURCE = (
        "The other PC has the source hash {theirs!r}, and this PC {ours!r}: "
        "unset POTLUCK_STRICT_BUILDS on both."
    )
    OTHER_ISA = (
        "The other PC has the ISA {theirs!r}, and this PC {ours!r}: unset POTLUCK_STRICT_BUILDS on both."
    )
    OTHER_COMPILER = (
        "The other PC has the compiler {theirs!r}, and this PC {ours!r}: unset POTLUCK_STRICT_BUILDS on both."
    )

    PROTOCOL_BROKEN = "The other PC broke the protocol ({detail})."
    MALFORMED = "The other PC sent a message that makes no sense ({detail})."
    TOO_LONG = "The other PC sent a message of {size:,} bytes, where {limit:,} is the limit."
    WRONG_RECORD_LENGTH = "The other PC sent a record of the wrong length."
    BAD_HANDSHAKE = "The other PC sent a handshake that makes no sense."
    UNPROVEN_IDENTITY = "The other PC could not prove its identity."
    UNDECRYPTABLE = "The other PC sent something that does not decrypt."
    FALSE_CONTACT = "The other PC sent somebody else's contact details as its own."
    FALSE_MANIFEST = "The other PC sent a false manifest."
    FALSE_CHUNK = "The other PC sent a false chunk."
    WRONG_RESULT = "The other PC gave a wrong result."

    INTERNET_OFF = "The other PC is on the internet, which this PC does not use."
    NO_ROUTE = (
        "The other PC cannot be reached: neither its router nor this PC's lets a connection in, and nobody "
        "relays. Turn on UPnP in either router, or run `potluck serve --relay` on a PC that can be "
        "connected to."
    )
    OFF_OR_NO_ROUTE = (
        "The other PC is off, or the two routers let no connection through. Turn on UPnP in either router, "
        "or run `potluck serve --relay` on a PC that can be connected to."
    )
    SIGNAL_UNANSWERED = "The other PC did not answer a request to connect."
    PUNCH_FAILED = "The other PC could not be reached through the two routers."
    PUNCH_QUEUED = "The other PC has to wait until this PC has finished connecting to others."
    OWN_ADDRESS_UNKNOWN = "The other PC cannot be reached while this PC does not know its own address."
    RELAY_FAILED = "The other PC could not be reached through a volunteer."
    RELAY_UNAVAILABLE = "The other PC asked for a relay that is off or full."


class NetCode(Code):
    ABOUT_PEER = "{peer}: {problem}"
    ALSO = "Also: {problems}"
    STILL_LOOKING = "Still looking for other PCs on the internet."
    CANNOT_LISTEN = "Cannot listen on {address}: {reason}. Choose another address or port with --listen."
    OUTSIDERS_DROPPED = (
        "Only callers on this PC's own networks are answered. "
        "To answer others too, use --listen {address} or --discover internet."
    )
    MDNS_FAILED = "mDNS does not work here ({reason}), so name peers with --peer."

    PEER_LACKS_OPERATIONS = (
        "The model {model} needs operations that the other PC lacks ({sets}), so that PC is not used for it. "
        "Ask its owner to update Potluck."
    )
    OPERATIONS_DIFFER = (
        "The model {model} needs operations that the other PC computes differently ({sets}), so that PC is "
        "not used for it. Update Potluck on both."
    )

    BLOCKED_BY_OWNER = "blocked by you"
    NOT_BLOCKED = "The key {key} is not blocked. `potluck status` lists those that are."

    BROKEN_INVITE = "That is not a whole invite. Copy all of the link from `potluck invite`."
    NEWER_INVITE = "That invite was made by a newer Potluck. Update this one."
    SEVERAL_INVITES = "That text has more than one invite. Copy only the one that you want."
    NOT_FOUNDER = "Only the PC that founded this swarm can replace its invite. Do it there."
    NO_PRIVATE_SWARM = "This PC is in no private swarm, so there is none to leave."

    LISTEN_IGNORED = "The running node listens on {address}, so --listen is not honoured."
    PEER_IGNORED = "The running node works with nobody else, so --peer is not honoured."
    DISCOVER_IGNORED = "The running node has --discover {mode}, so {asked} is not honoured."
    SERVERS_IGNORED = "The running node has other servers, so {flag} is not honoured."
    KERNELS_IGNORED = "The running node uses {kernels}, so POTLUCK_KERNELS is not honoured."
    STRICT_BUILDS_IGNORED = "The running node takes other builds, so POTLUCK_STRICT_BUILDS is not honoured."


class ReachabilityCode(Code):
    """How other PCs can reach this one, what stands in the way, and how a peer is reached."""

    OFF = "This PC does not look for others on the internet."
    CHECKING = "Finding out how other PCs can reach this one."
    OFFLINE = "This PC is not connected to the internet."
    PUBLIC = "Other PCs can connect straight to this one."
    MAPPED = "Your router has agreed to let other PCs connect to this one."
    FORWARDED = "Your router is set up to let other PCs connect to this one."
    SHIELDED = "Other PCs cannot connect to this one by themselves, so Potluck arranges each connection."

    LOCAL_ONLY = "Potluck was told to accept only programs on this PC. Start it without --listen."
    NO_STUN = (
        "The servers that tell a PC its internet address do not answer. This network may block them, as "
        "offices and hotels often do. Another network would help."
    )
    NO_DHT = (
        "The directory in which PCs find each other does not answer, so only PCs that were met before can "
        "be found. This network may block it. Another network would help."
    )
    NO_MAPPING = "Your router does not offer to let other PCs in. Turning on UPnP in its settings would help."
    MAPPING_REFUSED = (
        "Your router refused to let other PCs in. Allowing this PC in its UPnP settings would help."
    )
    DOUBLE_NAT = (
        "Your router is behind a second one, which keeps other PCs out. If both are yours, connect this PC "
        "to the one nearest the wall. If the second is your provider's, ask it for a public address."
    )
    CARRIER_NAT = (
        "Your internet provider shares one address among many homes, which keeps other PCs out. Many "
        "providers give you a public address, or IPv6, if you ask."
    )
    SYMMETRIC_NAT = (
        "Your router is of a strict kind. PCs that cannot be connected to either are reached only through a"
        " volunteer, which is slower."
    )
    FIREWALL = (
        "Other PCs tried to connect to this one, and did not get through. Allowing Potluck in this PC's "
        "firewall would help."
    )
    NO_RELAY = (
        "No volunteer is passing traffic on. It would help if somebody whose PC can be connected to turned "
        "on relaying."
    )
    RELAY_UNREACHABLE = "This PC cannot relay for others, because they cannot connect to it."

    WAY_DIRECT = "directly"
    WAY_MAPPED = "through its router"
    WAY_REVERSED = "by a connection from its side"
    WAY_PUNCHED = "through both routers"
    WAY_RELAYED = "through a volunteer"

    CONFIRMED = "Another PC has tested that."
    UNCONFIRMED = "No other PC has tested that yet."
    PUBLIC_NOTICE = (
        "On the internet, Potluck finds other PCs through the public directory that BitTorrent programs use"
        " (the Mainline DHT). It shares no files there, but anyone who looks can see your IP address."
    )
