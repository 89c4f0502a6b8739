// Takes a URI and a count. Publishes with confirms while it consumes with acks, and prints the seconds that it took.
const assert = require('node:assert/strict')
const amqp = require('amqplib')

const BATCH = 100

async function publish(channel, count) {
  for (let number = 0; number < count; number++) {
    channel.sendToQueue('jobs', Buffer.from(String(number).padEnd(1024)), { persistent: true })
    if (number % BATCH === BATCH - 1) await channel.waitForConfirms()
  }
  await channel.waitForConfirms()
}

async function consume(channel, count) {
  let next = 0
  await channel.prefetch(100)
  await new Promise((resolve) => {
    channel.consume('jobs', (message) => {
      assert.equal(Number(message.content), next++)
      channel.ack(message)
      if (next === count) resolve()
    })
  })
}

async function main(uri, count) {
  const [publisher, consumer] = [await amqp.connect(uri), await amqp.connect(uri)]
  const [outgoing, incoming] = [await publisher.createConfirmChannel(), await consumer.createChannel()]
  await outgoing.assertQueue('jobs', { durable: true })
  const began = performance.now()
  await Promise.all([publish(outgoing, count), consume(incoming, count)])
  await incoming.close()
  assert.equal((await outgoing.checkQueue('jobs')).messageCount, 0)
  console.log((performance.now() - began) / 1000)
  await Promise.all([publisher.close(), consumer.close()])
}

main(process.argv[2], Number(process.argv[3]))
