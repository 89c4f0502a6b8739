import { usePageIn } from "../../api/queries";
import { bytes, count } from "../../lib/format";
import { Badge } from "../../ui/figures";
import { List, NameFilters, useListing, useVhostColumn, VhostNote } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { Empty } from "../../ui/states";
import { numeric } from "../../ui/Table";
import { AddStream } from "./actions";
import { ratioText, replicasText, retentionText, type Stream, StreamLink, StreamStatus, StreamTraits } from "./parts";

export function Streams() {
  const listing = useListing();
  const streams = usePageIn("/api/streams", listing.get("vhost"), listing.query);
  return (
    <Page
      title="Streams"
      badges={streams.data && <Badge>{count(streams.data.filtered_count)}</Badge>}
      actions={<AddStream />}
    >
      <Card>
        <List<Stream>
          label="Streams"
          listing={listing}
          query={streams}
          keyOf={(stream) => [stream.vhost, stream.name, stream.is_super_stream]}
          empty={
            <Empty title="There are no streams yet">
              A stream keeps its records after they are read, so that any number of consumers can replay them.
            </Empty>
          }
          filters={<NameFilters listing={listing} />}
          columns={[
            {
              header: "Name",
              kind: "main",
              sort: "name",
              cell: (stream) => (
                <div className="with-badges">
                  <StreamLink stream={stream} /> <VhostNote vhost={stream.vhost} />
                  <StreamTraits stream={stream} />
                </div>
              ),
            },
            useVhostColumn((stream: Stream) => stream.vhost),
            { header: "State", cell: (stream) => <StreamStatus stream={stream} /> },
            { header: "Keeps", cell: ({ partitions: [first] }) => first && retentionText(first), minor: true },
            numeric("Partitions", (stream) => count(stream.partitions.length), undefined, true),
            numeric("Replicas", replicasText, undefined, true),
            numeric("Records", (stream) => count(stream.records), "records"),
            numeric("Stored", (stream) => bytes(stream.stored_bytes), "stored_bytes", true),
            numeric<Stream>("Compression", ratioText, undefined, true),
          ]}
        />
      </Card>
    </Page>
  );
}
